from . import fdr as fdr
from .fdr import scale_by_fdr as scale_by_fdr
