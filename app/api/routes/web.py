"""The web page's files."""

from fastapi import Request, Response

from app.api import pages
from app.api.routing import new_router

router = new_router("Page")


@router.get("/", include_in_schema=False)
def open_page(request: Request) -> Response:
    return pages.page("index.html", request.scope)


@router.get("/web/{name}", include_in_schema=False)
def get_page_file(name: str) -> Response:
    return pages.file(name)
