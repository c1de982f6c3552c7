"""The command that searches."""

from argparse import Namespace
from typing import Any

import cloudindex
from cloudindex.cli.arguments import Commands, numbers
from cloudindex.cli.filters import add_filters, filters_of
from cloudindex.cli.inputs import files_named, images_in, results_for, suggest_option
from cloudindex.cli.output import print_json, print_paths, print_table, printable, say
from cloudindex.errors import ArgumentError, ImageError

PASSED_ON = (
    "k",
    "offset",
    "exclude",
    "group_by",
    "distinct",
    "max_distance",
    "min_match",
    "method",
    "rerank",
    "exact",
)


def declare(commands: Commands) -> None:
    add = commands.add(query, "index", shared=["--method", "--rerank", "--weights"])
    add("images", nargs="*", metavar="IMAGE", help="a file, a folder of them, or - for standard input")
    add("--id", action="append", default=[], help="query with a stored image")
    add("--text", metavar="WORDS", help="query with words, with the semantic preset; alone or with a picture")
    add("-k", type=int, metavar="N", help="how many hits (10)")
    add("--box", type=numbers, metavar="L,T,R,B", help="query with this part of the picture, in pixels")
    add("--like", action="append", metavar="ID_OR_IMAGE", help="find more like this")
    add("--unlike", action="append", metavar="ID_OR_IMAGE", help="find fewer like this")
    add("--feedback", default="default", metavar="NAME", help="how marks count: default, dem, em, sp or wrf")
    add_filters(add)
    add("--exclude", action="append", metavar="ID", help="leave this image out")
    add("--group-by", metavar="FIELD", help="only the best hit for each value of this field")
    add("--distinct", action="store_true", help="only one hit for each set of copies")
    add("--offset", type=int, default=0, metavar="N", help="skip this many hits, for a later page")
    add("--max-distance", type=float, metavar="D", help="only hits this near")
    add("--min-match", type=float, metavar="M", help="only hits that the words describe this well, 0 to 1")
    add("--exact", action="store_true", help="compare with every image, even in a large index")
    add("--json", dest="format", action="store_const", const="json", help="one object per hit per line")
    add("--paths", dest="format", action="store_const", const="paths", help="one path per line")
    add("-0", "--null", dest="format", action="store_const", const="null", help="paths for xargs -0")
    add("--sheet", metavar="OUT.png", help="also save a contact sheet")
    add("--why", action="store_true", help="on the sheet, shade the parts that are unlike the query")


def query(options: Namespace) -> int:
    """Find the images most like a file, an id, words or marks, or list those that a filter matches."""
    asked = options.images or options.id or options.like or options.unlike or options.text is not None
    if options.why and not options.sheet:
        raise ArgumentError("--why draws on a contact sheet: add --sheet OUT.png")
    with cloudindex.Index.open(options.index, weights=options.weights) as index:
        filters = filters_of(options, index)
        if not asked and not filters:
            raise ArgumentError(
                "give an IMAGE, an --id, a --text, marks with --like or --unlike, or a filter"
            )
        if asked:
            return _search(index, options, filters)
        _list_matches(index, options, filters)
    return 0


def _search(index: "cloudindex.Index", options: Namespace, filters: dict[str, Any]) -> int:
    files = files_named(options.images)
    images = images_in(files)
    queries = [{"image": image} for image in images] + [{"id": id} for id in options.id] or [{}]
    names = [*files, *options.id] or [options.text]
    shared = {name: value for name in PASSED_ON if (value := getattr(options, name)) is not None} | filters
    pages: list[list[cloudindex.Hit] | None]
    if options.like or options.unlike or options.box or options.text is not None:
        shared |= {"relevant": options.like, "irrelevant": options.unlike, "feedback": options.feedback}
        pages = [
            _one_page(index, each | shared | {"box": options.box, "text": options.text}) for each in queries
        ]
    else:
        pages = results_for(index.search_many, images, **shared) + index.search_many(ids=options.id, **shared)
    for file, page in zip(files, pages, strict=False):
        if page is None:
            suggest_option(index, file)
    answered = [each for each in zip(names, queries, pages, strict=True) if each[2] is not None]
    if options.sheet and answered:
        from cloudindex.cli.sheet import save_sheet

        save_sheet(options.sheet, index, [(query, hits or []) for _, query, hits in answered], options)
    for name, _, hits in answered:
        if len(names) > 1 and not options.format:
            print(f"\n{printable(name)}")
        _print_hits(name, hits or [], options.format)
    return int(len(answered) < len(pages))


def _one_page(index: "cloudindex.Index", arguments: dict[str, Any]) -> "list[cloudindex.Hit] | None":
    try:
        return index.search(**arguments)
    except ImageError as error:
        say(f"cloudindex: {error}")
        return None


def _list_matches(index: "cloudindex.Index", options: Namespace, filters: dict[str, Any]) -> None:
    """With nothing to rank by, all that match are listed, in the order of adding."""
    if options.sheet or options.group_by:
        raise ArgumentError("--sheet and --group-by need a query, and not only a filter")
    excluded = set(options.exclude or ())
    ids = [id for id in index.ids(**filters) if id not in excluded][options.offset :][: options.k]
    if options.format == "json":
        for id in ids:
            print_json(index[id])
    elif options.format:
        print_paths(dict.fromkeys(index[id].path or id for id in ids), options.format == "null")
    elif ids:
        print_table([[id] for id in ids])
    else:
        say("no image matches")


def _print_hits(name: str | None, hits: list["cloudindex.Hit"], format: str | None) -> None:
    if format == "json":
        for rank, hit in enumerate(hits, 1):
            print_json(hit, query=name, rank=rank)
    elif format:
        print_paths(dict.fromkeys(hit.path or hit.id for hit in hits), format == "null")
    elif hits:
        columns: dict[str, list[Any]] = {
            "rank": list(range(1, len(hits) + 1)),
            "score": [f"{hit.score:.3f}" for hit in hits],
            "distance": [f"{hit.distance:.3f}" for hit in hits],
            "match": ["" if hit.match is None else f"{hit.match:.3f}" for hit in hits],
            "id": [hit.id for hit in hits],
            "box": [",".join(map(str, hit.box or ())) for hit in hits],
            "copy": [hit.copy or "" for hit in hits],
        }
        shown = [[heading, *cells] for heading, cells in columns.items() if any(cells)]
        print_table(list(zip(*shown, strict=True)))
    else:
        say("no image matches")
