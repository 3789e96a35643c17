import json
from pathlib import Path

import pytest

from clbench import InputError, RunError
from clbench.extension import registry

SOUND = 'class Sound:\n    """Does well."""\n'


@pytest.mark.parametrize(
    ("source", "error"),
    [
        ("\nimport nowhere", "ModuleNotFoundError: No module named 'nowhere' (broken.py, line 2)"),
        ("def (", "SyntaxError: invalid syntax (broken.py, line 1)"),
        ("raise SystemExit('no licence')", "SystemExit: no licence"),
        ("", "has no attribute 'Broken'"),
        ("Broken = 3", "must point to a class"),
    ],
)
def test_a_broken_package_harms_only_itself(install, cli, source, error):
    install("broken_one", "broken = broken:Broken", {"broken.py": source})
    install("sound_one", "sound = sound:Sound", {"sound.py": SOUND})
    listed = cli("list")
    assert listed.code == 0
    assert "broken  unavailable" in listed.out
    assert "sound  Does well." in listed.out
    assert registry.build("plugin", "sound").name == "sound"
    for command in (["run", "--plugin", "broken"], ["check", "broken"]):
        asked = cli(*command)
        assert asked.code == 2
        assert error in asked.err
        assert "broken_one" in asked.err


def test_two_packages_that_claim_one_name_are_both_named(install, cli):
    install("first_one", "same = first:Sound", {"first.py": SOUND})
    install("second_one", "same = second:Sound", {"second.py": SOUND})
    asked = cli("run", "--plugin", "same")
    assert asked.code == 2
    for text in (asked.err, cli("list").out):
        assert "package first_one (first:Sound) and package second_one (second:Sound)" in text


def test_an_edited_file_is_read_again():
    for value in (1, 2):
        Path("mine.py").write_text(f"class Mine:\n    value = {value}\n")
        assert registry.build("plugin", "mine.py:Mine").instance.value == value


@pytest.mark.parametrize(
    ("source", "spec", "message"),
    [
        (SOUND, "other.py:Sound", "cannot read the plugin file other.py"),
        (SOUND, "mine.py", "name the class too: mine.py:Sound"),
        (SOUND, "mine.py:Sund", "Did you mean 'Sound'"),
        (SOUND, "mine.py:Sound:rate=1", "unknown option 'rate'"),
        ("\n\nundefined", "mine.py:Sound", r"NameError: .* \(mine.py, line 3\)"),
        (
            "import clbench\nclass Mine:\n    rate: float = clbench.option(1.0, '')",
            "mine.py:Mine",
            "Mine.rate is a field: put @dataclass on the class",
        ),
    ],
)
def test_a_mistake_with_a_file_is_named(source, spec, message):
    Path("mine.py").write_text(source)
    with pytest.raises(InputError, match=message):
        registry.build("plugin", spec)


def test_an_exception_in_a_constructor_keeps_its_traceback():
    class Faulty:
        def __init__(self):
            raise KeyError("rate")

    with pytest.raises(RunError, match="plugin Faulty failed in __init__: KeyError") as caught:
        registry.build("plugin", Faulty)
    assert isinstance(caught.value.__cause__, KeyError)


def test_the_example_benchmark_is_found_by_entry_point_and_as_a_file(install, cli, repository):
    file = repository / "examples" / "long_sums.py"
    install("sums_one", "sums = sums:LongSums", {"sums.py": file.read_text()}, "benchmark")
    installed, from_file = (
        json.loads(cli("data", "show", "--json", "--bench", f"{name}:levels=2").out)
        for name in ("sums", f"{file}:LongSums")
    )
    assert installed == from_file
    assert installed["levels"] == [
        {"name": "2 terms", "train": 500, "test": 100},
        {"name": "3 terms", "train": 500, "test": 100},
    ]


@pytest.mark.parametrize("kind", ["probe", "scorer"])
def test_probes_and_scorers_are_found_as_plugins_are(install, cli, kind):
    source = f"{SOUND}    def __init__(self, size: int = 1):\n        self.size = size\n"
    install("sound_one", "sound = sound:Sound", {"sound.py": source}, kind)
    Path("mine.py").write_text(source)
    for name in ("sound", "mine.py:Sound"):
        assert registry.build(kind, f"{name}:size=3").instance.size == 3
    assert "sound  Does well." in cli("list").out.partition(f"{kind.title()}s\n")[2]
