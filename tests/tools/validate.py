"""validate.py SCHEMAS FILE...: checks TOML files against the schemas that their paths call for."""

import json
import sys
import tomllib
from pathlib import Path

from jsonschema import Draft7Validator


def main() -> None:
    schemas, *files = map(Path, sys.argv[1:])
    for file in files:
        name = {"devices": "device", "groups": "group"}.get(file.parent.name, file.stem)
        schema = json.loads((schemas / f"{name}.json").read_text())
        Draft7Validator.check_schema(schema)
        for error in Draft7Validator(schema).iter_errors(tomllib.loads(file.read_text())):
            sys.exit(f"{file}: {error.json_path}: {error.message}")


main()
