"""Running every pair of a bag through the node's processing, into another bag."""

from collections.abc import Collection

from tqdm import tqdm

from ..errors import StereoError
from ..pipeline import StereoPipeline
from ..streams.processor import Processor
from ..streams.results import ALL_TOPICS
from ..streams.tally import Tally
from ..streams.video import Video
from .pairs import BagPairs
from .records import Record
from .writing import BagWriter, make


def replay(
    source: BagPairs, pipeline: StereoPipeline, topics: Collection[str], writer: BagWriter, video: Video | None = None
) -> Tally:
    """One thing at a time: a writing thread would take a core from the pipeline's, and cost more than it saves."""
    processor = Processor(pipeline, source.options, source.preparer)
    tally = Tally()
    computed = {*topics, *(Video.TOPICS if video else ())}
    events = source.events(source.transform_topics())
    with tqdm(total=source.expected_count(), unit="pair", disable=None, leave=False) as bar:
        for event in events:
            try:
                if isinstance(event, Record):
                    writer.write(event.topic, event.time, event.message())
                    continue
                result = processor(event.images, event.models, computed)
            except StereoError as error:
                source.skipped[str(error)] += 1
                continue
            for topic in topics:
                message = result.message(topic, make)
                if message is not None:
                    writer.write(source.topics.namespace + topic, event.time, message)
            if video:
                video.add(result)
            tally.add(result)
            bar.update()
    if not tally.pairs:
        raise source.all_skipped()
    if not tally.pairs_with_camera and any(ALL_TOPICS[topic].metric for topic in topics):
        raise StereoError(tally.calibration_problem)
    return tally
