import pytest

from tests.formats.json_keys import EXAMPLES, keys_of, pinned
from tools.surface import surface

ADVICE = "If these are meant, run `python -m tests.formats.json_keys`."


@pytest.mark.parametrize("command", EXAMPLES)
def test_no_key_is_lost(command, frozen):
    assert pinned(command), ADVICE
    assert sorted(pinned(command) - keys_of(command)) == [], "Programs may rely on these."


@pytest.mark.slow
@pytest.mark.parametrize("command", EXAMPLES)
def test_every_key_is_pinned(command, frozen):
    assert sorted(keys_of(command) - pinned(command)) == [], ADVICE


@pytest.mark.slow
def test_every_command_that_prints_json_has_an_example():
    flags = (line.removeprefix("$ frrkit ") for line in surface() if line.endswith(" --json"))
    # An audit needs pictures with a shortcut, so tests/cli/test_repair.py pins its keys.
    assert {flag.removesuffix(" --json") for flag in flags} - EXAMPLES.keys() == {"audit"}
