"""The command that compares presets."""

import os
from argparse import Namespace
from importlib.util import find_spec
from pathlib import Path

import cloudindex
from cloudindex.cli.arguments import PRESETS, Commands
from cloudindex.cli.output import print_json, print_table, progress_bar, say, say_skipped
from cloudindex.errors import ArgumentError, UnavailableError

WEAKEST_SHOWN = 10  # classes of each preset, without --by-class
OWN_MARK = "cloudindex evaluate"  # in its pictures, so that it replaces no others
FOR_CLASSES = "k", "method", "rerank", "by_class", "confusions"


def declare(commands: Commands) -> None:
    add = commands.add(evaluate, "folder", shared=["--method", "--rerank", "--weights", "--json"])
    add("--preset", action="append", metavar="NAME", help=f"repeat to compare: {PRESETS}")
    add("-k", type=int, metavar="N", help="default: the median size of a class, up to 20")
    add("--by-class", action="store_true", default=None, help="list every class, not only the weakest")
    add("--confusions", metavar="OUT.png", help="also save a picture of which classes are taken for which")
    add("--captions", metavar="FILE.csv", help="measure search by words, with a file name and caption a row")
    add("--all-captions", action="store_true", help="search for every caption, not only each image's first")


def evaluate(options: Namespace) -> None:
    """Compare presets on a folder of class folders, or measure search by words on captioned images."""
    if options.captions is not None:
        _evaluate_captions(options)
        return
    if options.all_captions:
        raise ArgumentError("--all-captions needs --captions FILE.csv")
    if options.confusions is not None:
        _check_picture_path(options.confusions)
    results = _evaluations(options)
    say_skipped(results[0].skipped, "--json lists them")
    if options.json:
        for result in results:
            print_json(result)
    else:
        _print_summary(results)
        for result in results:
            _print_classes(result, None if options.by_class else WEAKEST_SHOWN)
    if options.confusions:
        _save_confusions(results, options.confusions)


def _evaluations(options: Namespace) -> "list[cloudindex.Evaluation]":
    results = []
    for preset in options.preset or ["texture", *(["neural"] if find_spec("onnxruntime") else [])]:
        with progress_bar(preset) as progress:
            settings = {name: getattr(options, name) for name in ("k", "method", "rerank", "weights")}
            try:
                results.append(cloudindex.evaluate(options.folder, preset, progress=progress, **settings))
            except UnavailableError as error:
                if options.preset:
                    raise
                say(f"left out {preset}: {error}")
    return results


def _print_summary(results: "list[cloudindex.Evaluation]") -> None:
    first = results[0]
    print(f"{first.images} images in {first.classes} classes, {first.queries} queries")
    rows = [["preset", f"precision@{first.k}", "mAP", "median rank", "images/s"]]
    for each in results:
        figures = each.precision, each.mean_average_precision, each.median_rank, each.images_per_second
        rows.append([each.preset, *(f"{figure:.1f}" for figure in figures)])
    print_table(rows)


def _print_classes(result: "cloudindex.Evaluation", most: int | None) -> None:
    weakest = sorted(result.by_class.items(), key=lambda pair: pair[1].mean_average_precision)[:most]
    part = "" if len(weakest) == len(result.by_class) else "; --by-class lists all"
    print(f"\n{result.preset}, the weakest classes first{part}")
    rows = [["class", "images", f"precision@{result.k}", "mAP", "most taken for"]]
    for name, each in weakest:
        rivals = (
            f"{other or 'no class'} ({share:.0f}%)" for other, share in each.hits.items() if other != name
        )
        figures = f"{each.precision:.1f}", f"{each.mean_average_precision:.1f}"
        rows.append([name, str(each.images), *figures, next(rivals, "")])
    print_table(rows)


def _check_picture_path(path: str) -> None:
    """Before the long work, and not after it."""
    if os.path.splitext(path)[1].lower() != ".png":
        raise ArgumentError(f"the name of the picture of confusions ends in .png; got {path:.300}")
    if not os.path.isdir(os.path.dirname(path) or "."):
        raise ArgumentError(f"there is no folder for {path:.300}")
    if os.path.isfile(path) and (content := Path(path).read_bytes()) and OWN_MARK.encode() not in content:
        raise ArgumentError(
            f"--confusions would overwrite {path}, which it did not make: choose another name"
        )


def _save_confusions(results: "list[cloudindex.Evaluation]", path: str) -> None:
    """The presets' pictures stand side by side."""
    from PIL import Image, PngImagePlugin

    pictures = [result.confusion_picture() for result in results]
    size = sum(each.width for each in pictures), max(each.height for each in pictures)
    joined, left = Image.new("RGB", size, "white"), 0
    for picture in pictures:
        joined.paste(picture, (left, 0))
        left += picture.width
    notes = PngImagePlugin.PngInfo()
    notes.add_text("Software", OWN_MARK)
    joined.save(path, pnginfo=notes)


def _evaluate_captions(options: Namespace) -> None:
    if given := [name for name in FOR_CLASSES if getattr(options, name) is not None]:
        flag = "-k" if given[0] == "k" else "--" + given[0].replace("_", "-")
        raise ArgumentError(f"{flag} is for class folders: leave it out with --captions")
    settings = {"all_captions": options.all_captions, "weights": options.weights}
    for preset in options.preset or ["semantic"]:
        with progress_bar(preset) as progress:
            result = cloudindex.evaluate_captions(
                options.folder, options.captions, preset, progress=progress, **settings
            )
        say_skipped(result.skipped, "--json lists them")
        if result.rows_left_out:
            say(f"left out {result.rows_left_out} rows with no image, or with an empty or overlong caption")
        if options.json:
            print_json(result)
            continue
        print(f"{result.images} images, {result.queries} captions as queries")
        figures = result.recall_at_1, result.recall_at_5, result.images_per_second
        heading = "preset", "recall@1", "recall@5", "images/s"
        print_table([heading, (preset, *(f"{figure:.1f}" for figure in figures))])
