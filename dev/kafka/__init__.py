"""A real Apache Kafka on loopback, from Maven's jars. `make kafka`, the tests and the benchmarks share it."""

import asyncio
import hashlib
import shutil
import socket
import subprocess
import time
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

from aiokafka import AIOKafkaProducer
from aiokafka.admin import AIOKafkaAdminClient, NewTopic
from filelock import FileLock

_POM = Path(__file__).with_name("pom.xml")
_CACHE = Path.home() / ".cache" / "rag-monitor"
_START_SECONDS = 120
# A short-lived JVM on few cores starts much sooner without the optimising compiler.
_JAVA = ["java", "-Xmx512m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"]


def missing_tools() -> list[str]:
    return [tool for tool in ("java", "mvn") if not shutil.which(tool)]


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def _jars() -> Path:
    folder = _CACHE / f"kafka-{hashlib.sha256(_POM.read_bytes()).hexdigest()[:12]}"
    _CACHE.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{folder}.lock"):
        if not folder.exists():
            partial = folder.with_suffix(".partial")
            resolve = ["dependency:copy-dependencies", f"-DoutputDirectory={partial}"]
            subprocess.run(["mvn", "--batch-mode", "--quiet", "--file", _POM, *resolve], check=True)
            partial.rename(folder)
    return folder


class Broker:
    """One node. `listeners` maps further listeners' names, such as SASL_SSL, to their ports.

    With `joins`, it is a second broker in that node's cluster."""

    def __init__(
        self,
        folder: Path,
        port: int | None = None,
        *,
        listeners: Mapping[str, int] | None = None,
        properties: Mapping[str, object] | None = None,
        format_arguments: Sequence[str] = (),
        joins: "Broker | None" = None,
    ) -> None:
        self.port = port or free_port()
        self.address = f"127.0.0.1:{self.port}"
        self._folder = folder
        self._format_arguments = format_arguments
        self._process: subprocess.Popen[bytes] | None = None
        self.controller: str = joins.controller if joins else f"127.0.0.1:{free_port()}"
        ports = {"PLAINTEXT": self.port, **(listeners or {})}
        advertised = ",".join(f"{name}://127.0.0.1:{number}" for name, number in ports.items())
        if not joins:
            advertised += f",CONTROLLER://{self.controller}"
        self._properties = {
            "process.roles": "broker" if joins else "broker,controller",
            "node.id": 2 if joins else 1,
            "log.dirs": folder / "data",
            "listeners": advertised,
            "advertised.listeners": advertised,
            "listener.security.protocol.map": ",".join(
                ["CONTROLLER:PLAINTEXT", *(f"{n}:{n}" for n in ports)]
            ),
            "controller.listener.names": "CONTROLLER",
            "controller.quorum.voters": f"1@{self.controller}",
            "offsets.topic.replication.factor": 1,
            "offsets.topic.num.partitions": 1,
            "transaction.state.log.replication.factor": 1,
            "transaction.state.log.min.isr": 1,
            "transaction.state.log.num.partitions": 1,
            "group.initial.rebalance.delay.ms": 0,
            **(properties or {}),
        }

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def start(self) -> None:
        """Also after `stop`, with the data that it had."""
        self._folder.mkdir(parents=True, exist_ok=True)
        config, log = self._folder / "server.properties", self._folder / "kafka.log"
        config.write_text("".join(f"{key}={value}\n" for key, value in self._properties.items()))
        java = [*_JAVA, "-cp", f"{_jars()}/*"]
        with log.open("wb") as output:
            if not (self._folder / "data" / "meta.properties").exists():
                storage = ["kafka.tools.StorageTool", "format", "--cluster-id=cmFnLW1vbml0b3Ita2Fma2"]
                command = [*java, *storage, "-c", config, *self._format_arguments]
                if subprocess.run(command, stdout=output, stderr=output).returncode:
                    raise RuntimeError(f"Kafka's storage was not formatted:\n{log.read_text()[-3000:]}")
            self._process = subprocess.Popen([*java, "kafka.Kafka", config], stdout=output, stderr=output)
        deadline = time.monotonic() + _START_SECONDS
        while "Kafka Server started" not in (text := log.read_text()):
            if self._process.poll() is not None or time.monotonic() > deadline:
                self._process.kill()
                raise RuntimeError(f"Kafka did not start:\n{text[-3000:]}")
            time.sleep(0.2)

    def stop(self) -> None:
        if process := self._process:
            self._process = None
            process.terminate()
            try:
                process.wait(30)
            except subprocess.TimeoutExpired:
                process.kill()
                process.wait()

    def admin(self, method: str, *arguments: object) -> Any:
        """Calls one method of aiokafka's admin client."""

        async def call() -> Any:
            client = AIOKafkaAdminClient(bootstrap_servers=self.address)
            try:
                await client.start()
                return await getattr(client, method)(*arguments)
            finally:
                await client.close()

        return asyncio.run(call())

    def create_topic(self, topic: str, partitions: int = 1) -> None:
        self.admin("create_topics", [NewTopic(topic, partitions, replication_factor=1)])

    def recreate_topic(self, topic: str, partitions: int = 1) -> None:
        self.admin("delete_topics", [topic])
        self.create_topic(topic, partitions)

    def produce(
        self, topic: str, values: Iterable[bytes | None], *, compression: str | None = None, **send: Any
    ) -> None:
        """Returns once all are stored. `send` may hold `key`, `partition`, `timestamp_ms` and `headers`."""

        async def produce() -> None:
            options = {"compression_type": compression, "enable_idempotence": True, "linger_ms": 5}
            async with AIOKafkaProducer(bootstrap_servers=self.address, **options) as producer:
                keyed = ((value, {"key": b"%d" % number} | send) for number, value in enumerate(values))
                await asyncio.gather(*[await producer.send(topic, value, **more) for value, more in keyed])

        asyncio.run(produce())
