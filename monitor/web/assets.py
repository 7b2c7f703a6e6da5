"""The style sheets, the scripts and the icon. Each URL holds a hash of its file, so browsers may cache it."""

import hashlib
from importlib.resources import files

from aiohttp import web

_TYPES = {
    **dict.fromkeys(("style.css", "answer.css", "labelling.css"), "text/css"),
    **dict.fromkeys(("page.js", "answer.js", "labelling.js"), "text/javascript"),
    "icon.svg": "image/svg+xml",
}
_BODIES = {name: files(__package__).joinpath("static", name).read_bytes() for name in _TYPES}
ADDRESSES = {
    name: f"/static/{name}?{hashlib.sha256(body).hexdigest()[:12]}" for name, body in _BODIES.items()
}


async def _asset(request: web.Request) -> web.Response:
    name = request.match_info["name"]
    if name not in _TYPES:
        raise web.HTTPNotFound
    headers = {"Cache-Control": "max-age=31536000, immutable"}
    return web.Response(body=_BODIES[name], content_type=_TYPES[name], charset="utf-8", headers=headers)


# It needs no token, so that the sign-in and error pages are styled too.
ROUTE = web.get("/static/{name}", _asset)
