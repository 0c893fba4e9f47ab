"""Go: the test binary's CPU profile, in the profile.proto format of pprof."""

import gzip
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from guardian.benchmark.profilers.protocol import (
    LaunchContext,
    Profiler,
    ProfileUnavailableError,
    StackSample,
    read_output_files,
)
from guardian.benchmark.profilers.source_index import SourceIndex
from guardian.benchmark.runners.protocol import Invocation
from guardian.model.profile_table import StackFrame

# Field numbers of profile.proto, by message.
_PROFILE_SAMPLE, _PROFILE_LOCATION, _PROFILE_FUNCTION, _PROFILE_STRING = 2, 4, 5, 6
_SAMPLE_LOCATION_ID, _SAMPLE_VALUE = 1, 2
_LOCATION_ID, _LOCATION_LINE = 1, 4
_LINE_FUNCTION_ID = 1
_FUNCTION_ID, _FUNCTION_NAME, _FUNCTION_FILE, _FUNCTION_START_LINE = 1, 2, 4, 5
_LENGTH_DELIMITED = 2  # all other fields of a profile are varints


class GoProfiler(Profiler):
    runners = ("go",)
    program_pattern = "go"
    source_suffixes = (".go",)
    round_seconds = 1.0  # Go takes only 100 samples a second

    def instrument_invocation(self, invocation: Invocation, context: LaunchContext) -> Invocation:
        if context.runner != "go":
            raise ProfileUnavailableError('Go code is profiled only with runner = "go"')
        flag = f"-test.cpuprofile={context.output_directory / 'cpu.pprof'}"
        return invocation._replace(argv=[invocation.argv[0], flag, *invocation.argv[1:]])

    def read_samples(self, output_directory: Path, sources: SourceIndex) -> Iterator[StackSample]:
        for content in read_output_files(output_directory, "*.pprof"):
            yield from _parse_profile(_decode_message(gzip.decompress(content)), sources)


def _parse_profile(profile: dict[int, list[Any]], sources: SourceIndex) -> Iterator[StackSample]:
    strings = [text.decode(errors="replace") for text in profile[_PROFILE_STRING]]
    frames: dict[int, StackFrame] = {}
    for function in map(_decode_message, profile[_PROFILE_FUNCTION]):
        qualified_name = strings[_get_integer(function, _FUNCTION_NAME)]
        path, bracket, type_arguments = qualified_name.partition("[")
        frames[_get_integer(function, _FUNCTION_ID)] = sources.create_frame(
            path.rpartition("/")[2] + bracket + type_arguments,
            strings[_get_integer(function, _FUNCTION_FILE)],
            _get_integer(function, _FUNCTION_START_LINE),
        )
    locations = {}  # a location has several frames where calls were inlined, innermost first
    for location in map(_decode_message, profile[_PROFILE_LOCATION]):
        lines = map(_decode_message, location[_LOCATION_LINE])
        function_ids = [_get_integer(line, _LINE_FUNCTION_ID) for line in lines]
        locations[_get_integer(location, _LOCATION_ID)] = [frames[key] for key in function_ids]
    for sample in map(_decode_message, profile[_PROFILE_SAMPLE]):
        location_ids = _list_integers(sample[_SAMPLE_LOCATION_ID])
        stack = [frame for location_id in location_ids for frame in locations[location_id]]
        sample_count, nanoseconds = _list_integers(sample[_SAMPLE_VALUE])
        yield StackSample(tuple(reversed(stack)), nanoseconds / 1e9, sample_count)


def _decode_message(data: bytes) -> dict[int, list[Any]]:
    """The values of each field number of a protobuf message: integers, or undecoded bytes."""
    fields: dict[int, list[Any]] = defaultdict(list)
    offset = 0
    while offset < len(data):
        key, offset = _decode_varint(data, offset)
        value, offset = _decode_varint(data, offset)
        if key & 7 == _LENGTH_DELIMITED:
            fields[key >> 3].append(data[offset : offset + value])
            offset += value
        else:
            fields[key >> 3].append(value)
    return fields


def _decode_varint(data: bytes, offset: int) -> tuple[int, int]:
    """The value at `offset`, and the offset after it."""
    value = shift = 0
    while data[offset] & 0x80:
        value |= (data[offset] & 0x7F) << shift
        shift += 7
        offset += 1
    return value | data[offset] << shift, offset + 1


def _get_integer(message: dict[int, list[Any]], field: int) -> int:
    return int(message[field][-1]) if message[field] else 0


def _list_integers(values: list[Any]) -> list[int]:
    """The items of a repeated integer field, which may be packed."""
    integers = []
    for value in values:
        if isinstance(value, int):
            integers.append(value)
            continue
        offset = 0
        while offset < len(value):
            integer, offset = _decode_varint(value, offset)
            integers.append(integer)
    return integers
