import os
import shutil
import time

import pytest

from dev.harness import lines, record
from monitor.errors import InputError
from monitor.sources.file import FileSource
from monitor.sources.stdin import StdinSource
from tests.sources.reading import Reader, raws

R = [record(number) for number in range(8)]


@pytest.fixture
def log(tmp_path):
    return tmp_path / "events.jsonl"


@pytest.fixture
async def follower(log):
    source = FileSource(log, {}, once=False)
    yield source
    await source.close()


def append(path, data):
    with path.open("ab") as file:
        file.write(data)


async def read_once(reader, log, **options):
    return await reader.to_the_end(FileSource(log, reader.positions, once=True, **options))


async def test_goes_on_from_the_stored_position_with_true_line_numbers(log, reader):
    log.write_bytes(lines([R[0], b"", R[1], R[2]]))
    first = FileSource(log, {}, once=True)
    assert raws(await reader.read(first, limit=1)) == [R[0]]
    await first.close()
    rest = await read_once(reader, log)
    assert [(each.raw, each.position) for each in rest] == [(R[1], f"{log} line 3"), (R[2], f"{log} line 4")]
    assert await read_once(reader, log) == []


async def test_equal_lines_get_different_ids_and_a_reread_gets_the_same(log, reader):
    log.write_bytes(lines([R[0]] * 3))
    source = FileSource(log, {}, once=True)
    first = await reader.read(source, limit=1)
    stored = dict(reader.positions)
    rest = await reader.to_the_end(source)
    again = await Reader().to_the_end(FileSource(log, stored, once=True))
    assert len({each.id for each in first + rest}) == 3
    assert again == rest


async def test_a_half_written_line_waits_for_its_rest(log, reader, follower):
    log.write_bytes(lines(R[:1]) + R[1][:20])
    assert raws(await reader.take(follower, 1) + await reader.read(follower)) == [R[0]]
    append(log, R[1][20:])
    assert raws(await reader.take(follower, 1)) == [R[1]]
    append(log, b"\n" + lines([R[2]]))
    assert [each.position for each in await reader.take(follower, 1)] == [f"{log} line 3"]


async def test_a_single_run_reports_a_half_written_line_once_and_still_reads_it_when_whole(log, reader):
    log.write_bytes(R[0][:20])
    assert raws(await read_once(reader, log)) == [R[0][:20]]
    assert await read_once(reader, log) == []
    append(log, R[0][20:] + b"\n")
    assert raws(await read_once(reader, log)) == [R[0]]


async def test_waits_for_a_file_that_is_not_there_yet(log, reader, follower):
    assert await reader.read(follower) == []
    assert "waiting for" in follower.problem
    log.write_bytes(lines(R[:1]))
    assert raws(await reader.take(follower, 1)) == R[:1]
    assert follower.problem is None


async def test_a_renamed_file_is_read_until_its_writer_moves_on(log, reader, follower):
    log.write_bytes(lines(R[:1]))
    records = await reader.take(follower, 1)
    renamed = log.rename(log.with_name("elsewhere.txt"))
    log.touch()
    assert await reader.read(follower) == []
    append(renamed, lines(R[1:2]))
    append(log, lines(R[2:3]))
    records += await reader.take(follower, 2)
    assert raws(records) == R[:3]
    assert len({each.id for each in records}) == 3


async def test_lines_that_only_the_copy_of_a_truncated_file_holds_are_read(log, reader, follower):
    log.write_bytes(lines(R[:2]))
    await reader.take(follower, 2)
    append(log, lines(R[2:3]))
    shutil.copy(log, f"{log}.1")
    log.write_bytes(lines(R[3:]))  # Longer than what was read, so its size gives nothing away.
    assert raws(await reader.take(follower, 6)) == R[2:]


async def test_truncation_without_a_copy_starts_again(log, reader, follower):
    log.write_bytes(lines(R[:3]))
    await reader.take(follower, 3)
    log.write_bytes(lines(R[3:4]))
    assert raws(await reader.take(follower, 1)) == R[3:4]


async def test_rotations_while_stopped_lose_nothing(log, reader):
    log.write_bytes(lines(R[:1]))
    await read_once(reader, log)
    append(log, lines(R[1:2]))
    log.rename(f"{log}.2")
    log.with_name(f"{log.name}.3").write_bytes(b"read long ago\n")
    log.with_name(f"{log.name}.1").write_bytes(lines(R[2:4]))
    log.write_bytes(lines(R[4:]))
    for age, suffix in enumerate(["", ".1", ".2", ".3"]):
        os.utime(f"{log}{suffix}", (1e9 - age, 1e9 - age))
    assert raws(await read_once(reader, log)) == R[1:]


async def drained(reader, source):
    """All that a following source has to give at the moment."""
    return raws([each for _ in range(3) for each in await reader.read(source)])


def rotate(log, first):
    """As logrotate does it. The pauses keep the files' times apart on a coarse clock."""
    time.sleep(0.02)
    for older in sorted(log.parent.glob(f"{log.name}.?"), reverse=True):
        older.rename(f"{log}.{int(older.suffix[1:]) + 1}")
    log.rename(f"{log}.1")
    log.write_bytes(lines([first]))
    time.sleep(0.02)


async def test_a_second_writer_of_a_renamed_file_loses_nothing_and_nothing_counts_twice(
    log, reader, follower
):
    with log.open("ab", buffering=0) as slow_writer:
        slow_writer.write(lines(R[:1]))
        assert await drained(reader, follower) == R[:1]
        slow_writer.write(R[2][:20])
        rotate(log, R[1])
        assert await drained(reader, follower) == R[1:2]
        slow_writer.write(R[2][20:] + b"\n")
        assert await drained(reader, follower) == R[2:3]
        rotate(log, R[3])
        slow_writer.write(lines(R[4:5]))
        assert sorted(await drained(reader, follower)) == R[3:5]


async def test_a_second_writer_is_followed_across_restarts(log, reader):
    with log.open("ab", buffering=0) as slow_writer:
        slow_writer.write(lines(R[:1]))
        records = await read_once(reader, log)
        rotate(log, R[1])
        rotate(log, R[2])
        slow_writer.write(lines(R[3:4]))  # The oldest file is now the one that changed last.
        records += await read_once(reader, log)
        slow_writer.write(lines(R[4:5]))
        rotate(log, R[5])
        records += await read_once(reader, log)
    assert sorted(raws(records)) == R[:6]
    assert len({each.id for each in records}) == 6


@pytest.mark.slow
async def test_a_quiet_rotated_file_is_closed_and_its_place_is_kept(log, reader):
    source = FileSource(log, {}, once=False, grace=0)
    log.write_bytes(lines(R[:1]) + b"{half")
    assert await drained(reader, source) == R[:1]
    rotate(log, R[1])
    assert await drained(reader, source) == [b"{half", R[1]]
    append(log.with_name(f"{log.name}.1"), b"\n" + lines(R[2:3]))
    assert await drained(reader, source) == []
    rotate(log, R[3])
    assert await drained(reader, source) == R[2:4]
    await source.close()


async def test_more_rotations_than_are_remembered_are_each_read_once(log, reader):
    log.write_bytes(lines(R[:1]))
    await read_once(reader, log)
    for number in range(1, 31):
        log.rename(f"{log}-{number}")
        log.write_bytes(lines([record(number)]))
        os.utime(log, (time.time() + number,) * 2)
    assert raws(await read_once(reader, log)) == [record(number) for number in range(1, 31)]
    rotate(log, R[0])
    assert raws(await read_once(reader, log)) == R[:1]


@pytest.mark.parametrize("way", ["symbolic link", "hard link", "linked folder", "dots"])
async def test_the_same_log_under_another_path_goes_on_where_it_was(log, reader, tmp_path, way):
    log.write_bytes(lines(R[:2]))
    other = tmp_path / "other"
    if way == "symbolic link":
        other.symlink_to(log)
    elif way == "hard link":
        other.hardlink_to(log)
    elif way == "linked folder":
        other.symlink_to(tmp_path)
        other /= log.name
    else:
        other.mkdir()
        other = other / ".." / log.name
    assert raws(await read_once(reader, log)) == R[:2]
    for number, path in enumerate([other, log, other], 2):
        append(log, lines([R[number]]))
        assert raws(await read_once(reader, path)) == [R[number]]


async def test_a_link_finds_the_rotated_files_beside_its_target(log, reader, tmp_path):
    link = tmp_path / "current"
    link.symlink_to(log)
    log.write_bytes(lines(R[:1]))
    records = await read_once(reader, log)
    for number, path in [(1, link), (3, log), (5, link)]:
        append(log, lines([R[number]]))
        rotate(log, R[number + 1])
        records += await read_once(reader, path)
    assert raws(records) == R[:7]


async def test_another_file_with_the_same_lines_is_another_log(log, reader, tmp_path):
    for path in (log, tmp_path / "other"):
        path.write_bytes(lines(R))
        assert raws(await read_once(reader, path)) == R


async def test_latest_skips_what_was_there_only_in_a_new_database(log, reader):
    log.write_bytes(lines(R[:2]))
    assert await read_once(reader, log, skip_existing=True) == []
    append(log, lines(R[2:3]))
    assert raws(await read_once(reader, log, skip_existing=True)) == R[2:3]


async def test_lag_is_close_to_the_lines_left(log, reader, follower):
    log.write_bytes(lines(record(number) for number in range(10_000, 30_000)))
    await reader.read(follower, limit=100)
    assert sum(follower.lag.values()) == pytest.approx(19_900, rel=0.02)


async def test_what_is_no_stream_of_utf8_lines_is_named(log, reader, tmp_path):
    with pytest.raises(InputError, match="no file"):
        FileSource(log, {}, once=True)
    with pytest.raises(InputError, match="not a regular file"):
        FileSource(tmp_path, {}, once=False)
    log.write_text(R[0].decode(), encoding="utf-16")
    with pytest.raises(InputError, match="UTF-16"):
        await read_once(reader, log)


async def test_stdin_gives_each_line_a_fresh_id_and_takes_an_unfinished_last_one(reader):
    output, pipe = os.pipe()
    os.write(pipe, lines([R[0], R[0]]) + b"{half")
    os.close(pipe)
    records = await reader.to_the_end(StdinSource(output))
    os.close(output)
    assert raws(records) == [R[0], R[0], b"{half"]
    assert len({each.id for each in records}) == 3
