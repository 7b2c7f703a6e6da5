import pytest

from monitor.config.daemon import KafkaSettings, WorkerSettings
from monitor.daemon.control import Control
from monitor.sources.kafka_client import KafkaAddress, client_options
from monitor.worker.publisher import Publisher


@pytest.mark.parametrize("compression", ["gzip", "none"])
async def test_the_producer_can_keep_to_the_limits_of_azure_event_hubs(compression):
    """It never connects, so the limits are read from aiokafka's own objects."""
    options = client_options(KafkaAddress.parse("kafka://127.0.0.1:29092/events"), KafkaSettings())
    settings = WorkerSettings(compression=compression, max_request_bytes=1_000_000, publish_timeout="60s")
    publisher = Publisher(options, settings, Control(once=False), {"events": "id"})
    producer = publisher.producer
    assert (producer._compression_type or "none", producer._max_request_size) == (compression, 1_000_000)
    assert producer._request_timeout_ms == 60_000
    assert max(producer.client._connections_max_idle_ms, producer.client._metadata_max_age_ms) < 240_000
    await producer.stop()
