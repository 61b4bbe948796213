"""Finds the passages for each reader, just before its prompt is built."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from innerpond.library import Library, Place
from innerpond.panels.schema import Panel
from innerpond.prompting import fencing, readers
from innerpond.prompting.readers import Reader
from innerpond.prompting.speakers import Speaker
from innerpond.reading import labelling, queries
from innerpond.reading.queries import Query
from innerpond.runtime.context import DebateContext
from innerpond.runtime.view import DebateView

_RESULTS = 24  # of each query
_RANK_OFFSET = 2  # in reciprocal rank fusion; so low that each query's best few stand out
_CITED_WEIGHT = 0.3  # as much as a good query's second result
_GOES_ON = 0.15  # for the passage after a query's best, where a rule or an exception often follows
_ALREADY_READ = 0.5


async def for_speakers(
    context: DebateContext, panel: Panel, speakers: Sequence[Speaker], share: float
) -> None:
    if not context.transcript.evidence.is_searched:
        return
    view = context.view()
    found: dict[str, list[Place]] = {}
    for speaker in speakers:
        reader = readers.of_speaker(view, panel, speaker, share)
        await _choose(context, view, reader, queries.for_speaker(view, speaker), found)


async def for_writer(context: DebateContext, reader: Reader) -> None:
    if context.transcript.evidence.is_searched:
        view = context.view()
        await _choose(context, view, reader, queries.for_writer(view), found={})


async def _choose(
    context: DebateContext,
    view: DebateView,
    reader: Reader,
    wanted: Sequence[Query],
    found: dict[str, list[Place]],
) -> None:
    library = context.library
    if library is None:
        return
    scores: defaultdict[Place, float] = defaultdict(float)
    for text, weight in wanted:
        if text not in found:
            places = await library.search(text, _RESULTS)
            found[text] = [place for place in places if place.file < len(view.evidence.files)]
        for rank, place in enumerate(found[text]):
            scores[place] += weight / (rank + _RANK_OFFSET)
        for best in found[text][:1]:
            scores[Place(best.file, best.passage + 1)] += weight * _GOES_ON
    _weigh_what_was_read(view, reader, scores)

    ranked = sorted(scores, key=lambda place: -scores[place])
    # Where little bears on the question, the files' openings at least say what they are.
    openings = [
        Place(file, passage) for passage in range(_RESULTS) for file in range(len(view.evidence.files))
    ]
    places = _that_fit(library, [*ranked, *openings], reader.passage_tokens)
    context.record(labelling.reading(context, library, reader.key, places))


def _weigh_what_was_read(view: DebateView, reader: Reader, scores: defaultdict[Place, float]) -> None:
    """What turns have cited is there to be checked. A later speaker gains less from what nobody used."""
    cited = Counter(cite.label for finished in view.spoken for cite in finished.cites)
    is_later_speaker = reader.key != readers.WRITER and view.rounds > 0
    cited_weight = _CITED_WEIGHT / 2 if is_later_speaker else _CITED_WEIGHT
    for label, source in view.evidence.sources.items():
        if source.place is None:
            continue
        place = Place(*source.place)
        if cited[label]:
            scores[place] += cited_weight * cited[label] ** 0.5
        elif is_later_speaker and place in scores:
            scores[place] *= _ALREADY_READ


def _that_fit(library: Library, places: Sequence[Place], tokens: int) -> list[Place]:
    kept = []
    for place in dict.fromkeys(places):
        passages = library.files[place.file].passages
        if place.passage >= len(passages) or not passages[place.passage].text.strip():
            continue
        tokens -= fencing.size(passages[place.passage].text)
        if tokens < 0:
            break
        kept.append(place)
    return kept
