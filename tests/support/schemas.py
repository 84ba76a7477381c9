"""Holds each answer of the API to what /api/openapi.json says of it."""

from datetime import datetime
from uuid import UUID

from django.test import Client

TYPES = {
    **{"object": [dict], "array": [list], "string": [str], "boolean": [bool]},
    **{"integer": [int], "number": [int, float], "null": [type(None)]},
}
FORMATS = {"date-time": lambda text: datetime.fromisoformat(text).tzinfo, "uuid": UUID}
KNOWN = {"type", "enum", "format", "items", "properties", "required", "additionalProperties"}
REMARKS = {"title", "description", "pattern"}


class Described(Client):
    def request(self, **request):
        response = super().request(**request)
        if request["PATH_INFO"].startswith("/api/"):
            described = Client().get("/api/openapi.json").json()
            route = "/" + response.resolver_match.route.replace("<", "{").replace(">", "}")
            if (
                operation := described["paths"]
                .get(route, {})
                .get(request["REQUEST_METHOD"].lower())
            ):
                content = operation["responses"][str(response.status_code)]["content"]
                schema = content[response["Content-Type"]]["schema"]
                assert fits(response.json(), schema, described["components"]["schemas"]), route
            else:
                assert response.status_code in (404, 405), route
        return response


def fits(value, schema, named):
    """Stricter than JSON Schema in one way: a field that is not declared doesn't fit."""
    if "$ref" in schema:
        return fits(value, named[schema["$ref"].rpartition("/")[2]], named)
    if "anyOf" in schema:
        return any(fits(value, each, named) for each in schema["anyOf"])
    assert schema.keys() <= KNOWN | REMARKS, schema
    if "type" in schema and type(value) not in TYPES[schema["type"]]:
        return False
    if "properties" in schema:
        declared = schema["properties"]
        return set(schema.get("required", ())) <= value.keys() <= declared.keys() and all(
            fits(each, declared[name], named) for name, each in value.items()
        )
    if "items" in schema:
        return all(fits(each, schema["items"], named) for each in value)
    if "format" in schema:
        return bool(FORMATS[schema["format"]](value))
    return value in schema.get("enum", [value])
