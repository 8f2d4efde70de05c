import copy

import pytest

from jaxrl_fluct.experiments.settings import parse_value, with_setting, without_setting

TABLES = {
    "steps": 10,
    "model": {
        "environment": {"A": [[1, 2], [3, 4]]},
        "learners": [
            {"step_size": {"start": 0.1, "steps": [0, 5]}, "temperature": 1.0},
            {"step_size": 0.2, "temperature": {"start": 2.0}},
        ],
    },
}


def learners(tables, key):
    return [learner.get(key) for learner in tables["model"]["learners"]]


def test_an_ending_reaches_every_learner_and_a_number_reaches_one():
    before = copy.deepcopy(TABLES)
    assert learners(with_setting(TABLES, "step_size", 0.5), "step_size") == [0.5, 0.5]
    assert learners(with_setting(TABLES, "learners.1.temperature", 3), "temperature") == [1.0, 3]
    assert with_setting(TABLES, "A.1.0", 9)["model"]["environment"]["A"] == [[1, 2], [9, 4]]
    assert before == TABLES


def test_a_full_name_wins_over_an_ending():
    assert with_setting(TABLES, "steps", 3) == {**TABLES, "steps": 3}


def test_new_settings_and_sections_can_be_added():
    assert learners(with_setting(TABLES, "learners.discount", 0.9), "discount") == [0.9, 0.9]
    assert with_setting(TABLES, "simulate.runs", 5, roots=["simulate"])["simulate"] == {"runs": 5}


def test_settings_can_be_removed():
    assert learners(without_setting(TABLES, "temperature"), "temperature") == [None, None]
    assert learners(TABLES, "temperature")[0] == 1.0


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("start", "ambiguous.*step_size.start or .*temperature.start"),
        ("temprature", "did you mean 'temperature'"),
        ("learner.step_size", "did you mean 'learners.step_size'"),
        ("A.2.0", "unknown setting 'A.2.0'"),
        ("steps.x", "unknown setting 'steps.x'"),
    ],
)
def test_unclear_names_are_refused(name, message):
    with pytest.raises(ValueError, match=message):
        with_setting(TABLES, name, 1)


def test_values_are_toml_or_bare_words():
    texts = ["1e3", "true", "[1, 2]", "Taylor", '{type = "Mixture", n = 8}']
    values = [1000.0, True, [1, 2], "Taylor", {"type": "Mixture", "n": 8}]
    assert list(map(parse_value, texts)) == values
    with pytest.raises(ValueError, match="not a TOML value"):
        parse_value("[1, 2")
