import asyncio

from aiohttp import web

from monitor.web.server import serving

HTTP2_PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + bytes([0, 0, 0, 4, 0, 0, 0, 0, 0])


async def test_an_exporter_left_at_grpc_gets_one_line_that_names_the_variable(caplog):
    async with serving(web.Application(), "127.0.0.1:0") as url:
        for _ in range(2):
            reader, writer = await asyncio.open_connection("127.0.0.1", int(url.rpartition(":")[2]))
            writer.write(HTTP2_PREFACE)
            assert b" 400 " in await reader.read()
            writer.close()
    [logged] = caplog.records
    assert "OTEL_EXPORTER_OTLP_PROTOCOL=http/protobuf" in logged.message
    assert not logged.exc_info
