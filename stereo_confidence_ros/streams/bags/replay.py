"""Running every pair of a bag through the node's processing, into another bag."""

from collections import Counter, deque
from collections.abc import Callable, Collection, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any

from tqdm import tqdm

from ...errors import StereoError
from ...pipeline import StereoPipeline
from ..messages import TOPICS, TRANSFORMS, Result
from ..processor import Processor
from ..status import problems_of
from ..video import Video
from .pairs import STATIC_TF, TF, BagPairs, Pair
from .records import Record
from .writing import BagWriter, make

PAIRS_AHEAD, MAX_EVENTS_AHEAD = 2, 200  # these bound the memory


@dataclass
class Tally:
    pairs: int = 0
    with_depth: int = 0
    kept_share: float = 0.0  # summed over the pairs
    problems: Counter[str] = field(default_factory=Counter)  # by their gist
    examples: dict[str, str] = field(default_factory=dict)

    def add(self, result: Result) -> None:
        self.pairs, self.kept_share = self.pairs + 1, self.kept_share + result.frame.kept_share
        self.with_depth += result.camera is not None
        for problem in problems_of(result):
            self.problems[problem.gist] += 1
            self.examples.setdefault(problem.gist, problem.message)

    def notes(self) -> list[str]:
        return [f"{count} of {self.pairs} pairs: {self.examples[gist]}" for gist, count in self.problems.most_common()]


def _processed(
    events: Iterable[Pair | Record], processor: Processor, topics: Collection[str]
) -> Iterator[tuple[Pair | Record, Callable[[], Any]]]:
    """Each event with a call that gives its result or message. Pairs are matched ahead, while the caller writes."""
    waiting: deque[tuple[Pair | Record, Callable[[], Any]]] = deque()
    with ThreadPoolExecutor(1) as thread:
        for event in events:
            if isinstance(event, Record):
                waiting.append((event, event.message))
            else:
                waiting.append((event, thread.submit(processor, event.images, event.models, topics).result))
            while len(waiting) > MAX_EVENTS_AHEAD or sum(isinstance(each, Pair) for each, _ in waiting) > PAIRS_AHEAD:
                yield waiting.popleft()
        yield from waiting


def replay(
    source: BagPairs, pipeline: StereoPipeline, topics: Collection[str], writer: BagWriter, video: Video | None = None
) -> Tally:
    tally, computed = Tally(), {*topics, *(Video.TOPICS if video else ())}
    events = source.events([topic for topic in (TF, STATIC_TF) if source.bag.types.get(topic) == TRANSFORMS])
    with tqdm(total=source.expected_count(), unit="pair", disable=None, leave=False) as bar:
        for event, outcome in _processed(events, Processor(pipeline, source.options), computed):
            try:
                result = outcome()
            except StereoError as error:
                source.skipped[str(error)] += 1
                continue
            if isinstance(event, Record):
                writer.write(event.topic, event.time, result)
                continue
            for topic in topics:
                if (message := result.message(topic, make)) is not None:
                    writer.write(source.topics.namespace + topic, event.time, message)
            if video:
                video.add(result)
            tally.add(result)
            bar.update()
    if not tally.pairs:
        raise StereoError(f"no pair could be used: {source.skipped.most_common(1)[0][0]}")
    if not tally.with_depth and any(TOPICS[topic].metric for topic in topics):
        problem = next(message for message in tally.examples.values() if message.startswith("no depth"))
        raise StereoError(f"{problem}; pass --calibration LEFT.yaml RIGHT.yaml")
    return tally
