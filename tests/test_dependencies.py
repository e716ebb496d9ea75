import tomllib
from pathlib import Path

from packaging.requirements import Requirement
from packaging.version import Version

ROOT = Path(__file__).parent.parent


def bounds():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = [
        line for extra in ("postgres", "http", "s3", "dev-server") for line in project["optional-dependencies"][extra]
    ]
    for requirement in map(Requirement, project["dependencies"] + extras):
        yield requirement.name, {bound.operator: Version(bound.version) for bound in requirement.specifier}


def test_no_dependency_is_capped_below_its_next_major_version():
    for name, bound in bounds():
        assert bound.keys() <= {">=", "<"}, name
        assert "<" not in bound or bound["<"].major > bound[">="].major, name


def test_the_lowest_versions_that_are_tested_are_the_floors():
    pins = dict(line.split("==") for line in (ROOT / "constraints-lowest.txt").read_text().split())
    for name, bound in bounds():
        assert Version(pins[name]) == bound[">="], f"{name}: run `make constraints`"
