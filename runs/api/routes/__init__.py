"""The API's routes. They call the same functions as the pages and the commands."""

from typing import Any

from django.http import Http404, HttpRequest, HttpResponse
from ninja import NinjaAPI
from ninja.errors import HttpError, ValidationError
from ninja.operation import Operation
from ninja.parser import Parser

from ledger.base import outages
from runs.api.errors import ApiError, error
from runs.api.routes import buttons, entries, runs, waits
from runs.engine.creation import parsed_input
from runs.engine.errors import InvalidInput, KeyTaken, NotPossible, RunIsFinal, UnknownRun
from runs.logs import get_logger
from runs.operations import answers

log = get_logger(__name__)


class StrictParser(Parser):
    def parse_body(self, request: HttpRequest) -> dict[str, Any]:
        return parsed_input(request.body, "The body")  # an amount that is given twice is refused


class Api(NinjaAPI):
    def get_openapi_operation_id(self, operation: Operation) -> str:
        """Generated clients name their methods by these, so one doesn't change with its module."""
        return f"runs_api_routes_{operation.view_func.__name__}"


api = Api(title="Checkpoints", urls_namespace="checkpoints", docs_url=None, parser=StrictParser())
for _router in (runs.router, buttons.router, waits.router, entries.router):
    api.add_router("", _router)


@api.exception_handler(Exception)
@api.exception_handler(Http404)
@api.exception_handler(HttpError)
@api.exception_handler(ValidationError)
def _refusal(request: HttpRequest, problem: Any) -> HttpResponse:
    match problem:
        case ApiError():
            return error(problem.status, str(problem), problem.field)
        case UnknownRun():
            return error(404, str(problem), "run_id")
        case KeyTaken() | RunIsFinal():
            return error(409, str(problem), problem.field)
        case InvalidInput():
            return error(422, str(problem), problem.field)
        case answers.WrongRole():
            return error(403, f"{problem} A token counts as an operator.", "Authorization")
        case NotPossible():
            return error(409, str(problem))
        case ValidationError():
            where, *names = problem.errors[0]["loc"]
            field = ".".join(map(str, names[1:] if where == "body" else names)) or where
            return error(422, f"{field}: {problem.errors[0]['msg']}.", field)
        case HttpError():
            return error(problem.status_code, str(problem.__cause__ or problem), "body")
        case Http404():
            return error(404, "There is no such page of results.", "after")
        case _ if outages.may_pass(problem):
            return error(503, "The database is out of reach. Try again, under the same key.")
    log.error("The API failed on %s.", request.path, exc_info=problem)
    return error(500, "Something went wrong. The server's log has the cause.")
