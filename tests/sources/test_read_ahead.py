import asyncio

from monitor.sources.source import Chunk, ReadAhead, Record, Source


class Backlog(Source):
    """Gives one record a read, from two streams in turn."""

    def __init__(self, records):
        self.given, self._records = 0, records

    @property
    def lag(self):
        return {"all": self._records - self.given}

    @property
    def exhausted(self):
        return self.given == self._records

    async def read(self, limit):
        self.given += 1
        stream = f"events/{self.given % 2}"
        record = Record(raw=b"", stream=stream, position="", id=str(self.given))
        return Chunk([record], {stream: {"next": self.given}}, {"default": 1})


def test_what_was_read_ahead_counts_as_unread_until_it_is_handed_over_whole():
    async def scenario():
        source = ReadAhead(Backlog(3))
        await source.read_ahead(10)
        assert await source.read(0) == Chunk()
        assert (source.lag, source.exhausted) == ({"all": 3}, False)
        chunk = await source.read(10)
        assert (source.lag, source.exhausted) == ({"all": 0}, True)
        return chunk

    chunk = asyncio.run(scenario())
    assert [record.id for record in chunk.records] == ["1", "2", "3"]
    assert chunk.positions == {"events/1": {"next": 3}, "events/0": {"next": 2}}
    assert chunk.lost == {"default": 3}


def test_no_more_than_the_limit_is_held():
    async def scenario():
        backlog = Backlog(100)
        source = ReadAhead(backlog)
        for limit, held in ((0, 0), (4, 4), (4, 4)):
            await source.read_ahead(limit)
            assert (backlog.given, source.lag) == (held, {"all": 100})

    asyncio.run(scenario())
