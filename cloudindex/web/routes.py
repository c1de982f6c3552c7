"""The page's requests, as calls of the public API. Images are named by id, and never by path."""

import base64
import io
import json
import os
from itertools import islice
from typing import Any

from flask import Blueprint, Response, abort, current_app, request
from PIL import Image
from werkzeug.exceptions import HTTPException

import cloudindex
from cloudindex import ArgumentError, CloudIndexError, Hit, ImageError, Index, Item, UnknownIdError

PAGE, MAX_HITS = 60, 1200
THUMBNAIL_SIDE, QUERY_SIDE = 320, 720


def routes(index: Index) -> Blueprint:
    page = Blueprint("page", __name__)

    @page.get("/")
    def home() -> Response:
        return current_app.send_static_file("index.html")

    @page.get("/api/images")
    def images() -> dict[str, Any]:
        start, info = max(request.args.get("start", 0, type=int), 0), index.info()
        ids = islice(index, min(start, info.images), min(start, info.images) + PAGE)
        about = {"name": index.path.name, "preset": info.preset, "total": info.images}
        return about | {"images": [_card(index[id]) for id in ids]}

    @page.get("/api/picture/<key>")
    def picture(key: str) -> Response:
        response = _jpeg(index.thumbnail(_id(key), QUERY_SIDE if "large" in request.args else THUMBNAIL_SIDE))
        response.cache_control.private, response.cache_control.max_age = True, 60
        return response

    @page.post("/api/preview")
    def preview() -> Response:
        upright = cloudindex.thumbnail(request.files["image"].read(), QUERY_SIDE)
        response = _jpeg(upright)
        response.headers["X-Size"] = json.dumps(upright.info["size"])
        return response

    @page.post("/api/search")
    def search() -> dict[str, Any]:
        # Looking each mark up keeps a string that is no id from being read as a path.
        marks = {
            name: [index[_id(key)].id for key in request.form.getlist(name)]
            for name in ("relevant", "irrelevant")
        }
        k = min(request.form.get("k", PAGE, type=int), MAX_HITS)
        hits = index.search(k=k, **_query(), **marks)  # type: ignore[arg-type]
        return {"images": [_card(index[hit.id], hit) for hit in hits]}

    @page.post("/api/overlay/<key>")
    def overlay(key: str) -> Response:
        return _jpeg(index.explain(_id(key), **_query()).overlay())

    @page.get("/api/duplicates")
    def duplicates() -> dict[str, Any]:
        groups, start = index.duplicates(), max(request.args.get("start", 0, type=int), 0)
        shown = [
            [[_card(index[id]) for id in ids] for ids in group.copies]
            for group in groups[start : start + PAGE]
        ]
        return {"total": len(groups), "groups": shown}

    @page.app_errorhandler(CloudIndexError)
    def refused(error: CloudIndexError) -> tuple[dict[str, str], int]:
        bad_request = isinstance(error, ArgumentError | ImageError)
        return {"error": str(error)}, 404 if isinstance(
            error, UnknownIdError
        ) else 400 if bad_request else 503

    @page.app_errorhandler(HTTPException)
    def failed(error: HTTPException) -> tuple[dict[str, Any], int]:
        return {"error": error.description}, error.code or 500

    return page


def _query() -> dict[str, Any]:
    upload, key = request.files.get("image"), request.form.get("key")
    return {
        "image": upload.read() if upload else None,
        "id": _id(key) if key else None,
        "box": request.form.getlist("box") or None,
    }


def _card(item: Item, hit: Hit | None = None) -> dict[str, Any]:
    """`key` stands for the id in requests, since an id need not be valid Unicode."""
    key = base64.urlsafe_b64encode(item.id.encode("utf-8", "surrogatepass")).decode()
    card: dict[str, Any] = {
        "key": key,
        "id": item.id,
        "path": str(item.path or item.id),
        "size": item.size,
        "metadata": item.metadata,
    }
    card["missing"] = bool(item.path and not os.path.exists(item.path))
    return card | {"score": hit.score, "distance": hit.distance, "box": hit.box} if hit else card


def _id(key: str) -> str:
    try:
        return base64.urlsafe_b64decode(key).decode("utf-8", "surrogatepass")
    except ValueError:
        abort(404, "No image has this key.")


def _jpeg(image: Image.Image) -> Response:
    content = io.BytesIO()
    image.save(content, "JPEG", quality=85)
    return Response(content.getvalue(), mimetype="image/jpeg")
