import signal
import subprocess
import sys

import psutil
import pytest
from confluent_kafka import Producer
from confluent_kafka.admin import AdminClient, NewTopic

from streamproc.errors import BrokerError
from streamproc.local.broker import LocalKafka
from streamproc.local.worker import read_topic


def create(address, topic):
    admin = AdminClient({"bootstrap.servers": address})
    admin.create_topics([NewTopic(topic, 1)])[topic].result()


def send(address, topic, value):
    producer = Producer({"bootstrap.servers": address, "log_level": 0})
    producer.produce(topic, value)
    assert producer.flush(60) == 0


def test_the_broker_command_stays_on_loopback_keeps_its_data_and_leaves_no_process(tmp_path):
    folder = tmp_path / "dätä \\ 😀"
    command = [sys.executable, "-m", "streamproc", "broker", "--port", "0", "--data-dir", folder]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as broker:
        try:
            address = broker.stdout.readline().split()[4].rstrip(".")
            family = psutil.Process(broker.pid).children(recursive=True)
            listening = [s.laddr.ip for p in family for s in p.net_connections() if s.status == "LISTEN"]
            create(address, "kept")
            send(address, "kept", b"one")
        finally:
            broker.send_signal(signal.SIGTERM)
    assert set(listening) == {"127.0.0.1"}
    assert not any(process.is_running() for process in family)
    with LocalKafka(data_dir=folder) as kafka:
        assert [record.value for record in read_topic(kafka.address, "kept")] == [b"one"]


def test_a_broker_that_cannot_start_says_why():
    with (
        pytest.raises(BrokerError, match=r"num\.io\.threads"),
        LocalKafka(properties={"num.io.threads": "x"}),
    ):
        pass
