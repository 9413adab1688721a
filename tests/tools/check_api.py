"""check_api.py URL TOKEN CALLS: has schemathesis judge one answer of each operation.

CALLS is a JSON file that lists [operation id, parameters, status], in the order in which to call them.
"""

import json
import sys
from pathlib import Path

import schemathesis


def main() -> None:
    url, token, calls = sys.argv[1:]
    schema = schemathesis.openapi.from_url(f"{url}/api/v1/openapi.json")
    schema.validate()
    schemathesis.checks.load_all_checks()
    checks = schemathesis.checks.CHECKS.get_by_names(
        ["status_code_conformance", "content_type_conformance", "response_schema_conformance", "ignored_auth"]
    )
    for name, parameters, status in json.loads(Path(calls).read_text()):
        operation = schema.find_operation_by_id(name)
        in_path = {key: parameters.pop(key) for key in list(parameters) if f"{{{key}}}" in operation.path}
        case = operation.Case(path_parameters=in_path, query=parameters)
        answer = case.call_and_validate(headers={"Authorization": f"Bearer {token}"}, checks=checks, timeout=30)
        if answer.status_code != status:
            sys.exit(f"{name} answers {answer.status_code} instead of {status}: {answer.text}")


main()
