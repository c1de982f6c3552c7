"""The presets, as data. Nothing outside this table asks which preset it has."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NoReturn, TypeAlias

from cloudindex.arrays import Array, Pixels
from cloudindex.checks import check_flag
from cloudindex.clouds import colour_texture, gabor, siglip, texture, tokens
from cloudindex.clouds.cloud import Batched, Extractor
from cloudindex.errors import ArgumentError
from cloudindex.models.euclidean import Centroid
from cloudindex.models.gaussian import LogEuclidean, Mahalanobis
from cloudindex.models.model import Model
from cloudindex.models.svdd import Svdd
from cloudindex.networks.network import DINOV2, SIGLIP2, Network
from cloudindex.profiles.channel import Channel
from cloudindex.profiles.combining import AsIs, Direct, NeighbourWhitening

PresetName: TypeAlias = Literal[
    "texture",
    "neural",
    "semantic",
    "svdd",
    "mahalanobis",
    "svdd-colour",
    "mahalanobis-colour",
    "centroid",
    "vectors",
]
Method: TypeAlias = Literal["euclidean", "cosine", "ranking"]


@dataclass(frozen=True)
class Words:
    """How a preset compares texts with the first `width` features of its first channel's models."""

    embed: Callable[[list[str], str | None], Array]  # texts, and a folder of weights, to unit vectors
    width: int
    match: Callable[[Array], Array]  # cosines to how likely the words are to describe the picture
    where: Callable[[Pixels, Array, str | None], Array]  # a picture and a text's vector to a map over it


@dataclass(frozen=True)
class Preset:
    """Channels whose profiles are joined, and how they are searched by default.

    A released preset is never taken out of the table. If its channels' names or versions change, it is
    added again under a higher version. Its combining may change freely, since each fit stores its own.
    """

    name: PresetName
    version: int
    channels: tuple[Channel, ...]
    prototypes: int = 256
    method: Method = "euclidean"
    rerank: bool = True
    options: Mapping[str, Any] = field(default_factory=dict)  # that users may set, with their defaults
    configure: Callable[..., Channel] | None = None  # its first channel with those options applied
    words: Words | None = None
    takes_vectors: bool = False  # whether its entries are the users' own vectors, in place of images

    @property
    def network(self) -> Network | None:
        """The pretrained network that it runs, if any."""
        return self.channels[0].network

    @property
    def cosine(self) -> bool:
        """Whether its default method compares profiles by their cosine."""
        return by_cosine(self.method)


def by_cosine(method: Method) -> bool:
    """Whether a method compares profiles by cosine. Direct ranking does, for re-ranking and feedback."""
    return method != "euclidean"


def _with_svdd(channel: Channel, **options: Any) -> Channel:
    return replace(channel, model=Svdd(**options))


def _with_combining(channel: Channel, combine: bool) -> Channel:
    return replace(channel, combiner=_WIDE_COMBINER) if check_flag("combine", combine) else channel


def _refuse_pixels(_: Pixels) -> NoReturn:
    raise ArgumentError("this index holds vectors, not images: use add_vectors and search(vector=)")


def _paper(name: PresetName, channel: str, extractor: Extractor, model: Model) -> Preset:
    """A preset of Lai et al., with their 100 prototypes and the method that did best for its model."""
    channels = (Channel(channel, 1, extractor, gabor.AREA, model, AsIs()),)
    if isinstance(model, Svdd):
        options = {"profile": model.profile, "p_rej": model.p_rej}
        return Preset(name, 1, channels, 100, "cosine", rerank=False, options=options, configure=_with_svdd)
    return Preset(name, 1, channels, 100, "ranking", rerank=False)


# A network's vectors vary along about twice as many axes as texture's do, so they get twice the prototypes.
_WIDE_COMBINER, _WIDE_PROTOTYPES = NeighbourWhitening(dimensions=96, span=320), 512

_TEXTURE = Channel(
    "texture",
    1,
    Batched(texture.texture_clouds),
    texture.AREA,
    LogEuclidean(),
    NeighbourWhitening(),
    zoom=texture.zoomed_clouds,
)
_DINOV2 = Channel(
    "dinov2",
    1,
    tokens.token_cloud,
    tokens.AREA,
    # The class token, then the patches' tokens. At full weight, those let backgrounds outweigh objects.
    Centroid(parts=((384, 1.0), (768, 0.6))),
    _WIDE_COMBINER,
    network=DINOV2,
)
_SIGLIP2 = Channel(
    "siglip2",
    1,
    siglip.siglip_cloud,
    siglip.AREA,
    # The pooled vector, then the patches' tokens. At full weight, those gain a point on surfaces, and lose
    # ten on a small collection of objects.
    Centroid(parts=((768, 1.0), (768, 0.3))),
    _WIDE_COMBINER,
    network=SIGLIP2,
)

PRESETS: dict[tuple[str, int], Preset] = {
    (preset.name, preset.version): preset
    for preset in (
        Preset("texture", 1, (_TEXTURE,)),
        Preset("neural", 1, (_DINOV2, replace(_TEXTURE, weight=0.5)), prototypes=_WIDE_PROTOTYPES),
        Preset(
            "semantic",
            1,
            (_SIGLIP2, replace(_TEXTURE, weight=0.5)),
            prototypes=_WIDE_PROTOTYPES,
            words=Words(siglip.embed_texts, siglip.TEXT_WIDTH, siglip.match_probability, siglip.text_map),
        ),
        _paper("svdd", "gabor-points", gabor.gabor_cloud, Svdd()),
        _paper("mahalanobis", "gabor-moments", gabor.gabor_cloud, Mahalanobis()),
        _paper("svdd-colour", "colour-points", colour_texture.colour_texture_cloud, Svdd()),
        _paper("mahalanobis-colour", "colour-moments", colour_texture.colour_texture_cloud, Mahalanobis()),
        Preset("centroid", 1, (replace(_TEXTURE, name="texture-mean", model=Centroid()),)),
        Preset(
            "vectors",
            1,
            (Channel("vector", 1, _refuse_pixels, 1, Centroid(), Direct()),),
            prototypes=_WIDE_PROTOTYPES,
            method="cosine",
            rerank=False,
            options={"combine": False},
            configure=_with_combining,
            takes_vectors=True,
        ),
    )
}
LATEST: dict[str, Preset] = {preset.name: preset for preset in PRESETS.values()}  # what new indexes get
