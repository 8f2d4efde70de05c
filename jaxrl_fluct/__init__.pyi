from . import fdr as fdr
from .fdr import read_schedule as read_schedule
from .fdr import scale_by_fdr as scale_by_fdr
from .fdr import schedule_exploration as schedule_exploration
