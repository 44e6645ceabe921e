"""MQTT alerts, state, discovery and commands, against Mosquitto on loopback."""

import json
import re
import threading
import time

import jinja2
import pytest

from tests.alerts.legacy_broker import run_mqtt311_proxy
from tests.alerts.receivers import CREDENTIALS_TOML, create_certificate
from tests.benchmarks.fleet import run_fleet
from tests.cameras.rig import contains_password, wait_until
from tests.service.harness import ARMED_RELEASE_TOML

COMMANDS_TOML = 'commands = ["silence", "reset"]\n'


def wait_until_online(harness, subscriber):
    """Return the device's base topic."""
    base_topic = f"emberwatch/{harness.attached.device.id}"
    wait_until(lambda: subscriber.latest_payloads.get(f"{base_topic}/availability") == b"online")
    return base_topic


def get_entities(subscriber):
    """Return the configuration of each Home Assistant entity, by name."""
    payloads = {topic: data for topic, data in subscriber.latest_payloads.copy().items() if topic.endswith("/config")}
    assert all(re.fullmatch(r"homeassistant(/[A-Za-z0-9_-]+){3}/config", topic) for topic in payloads)
    return {entity["name"]: entity for entity in map(json.loads, filter(None, payloads.values()))}


def get_active_sensors(subscriber):
    """Return the names of the sensors that Home Assistant would show as on."""

    def render_state(entity):
        template = jinja2.Template(entity["value_template"], undefined=jinja2.StrictUndefined)
        return template.render(value_json=json.loads(subscriber.latest_payloads[entity["state_topic"]]))

    entities = get_entities(subscriber).items()
    return {name for name, entity in entities if "value_template" in entity and render_state(entity) == "ON"}


def process_commands(harness):
    """Run the control loop for long enough to execute any command that has just been published."""
    for _ in range(15):
        time.sleep(0.02)
        harness.run_once()


def test_home_assistant_entities_show_fire_trouble_and_image(start_service, broker):
    subscriber = broker.create_subscriber()
    harness = start_service(broker.config_table + CREDENTIALS_TOML, cameras=["Quai é", "Quai è"])
    base_topic = wait_until_online(harness, subscriber)
    assert get_active_sensors(subscriber) == set()
    assert len({entity["unique_id"] for entity in get_entities(subscriber).values()}) == 14
    harness.cameras["Quai è"].is_connected = False
    harness.set_fire("Quai é").run_for(30, 1)
    wait_until(
        lambda: get_active_sensors(subscriber) == {"Fire", "Quai é fire", "Quai é flame", "Trouble", "Quai è trouble"}
    )
    image_topic = get_entities(subscriber)["Quai é last alarm"]["image_topic"]
    jpeg = wait_until(lambda: subscriber.latest_payloads.get(image_topic))
    assert jpeg == harness.get_events("alarm")[0].snapshot_jpeg
    assert subscriber.get_alerts("alarm")[0]["camera"] == "Quai é"
    harness.close()
    wait_until(lambda: subscriber.latest_payloads[f"{base_topic}/availability"] == b"offline")


def test_state_and_discovery_are_republished_after_a_broker_restart(start_service, broker):
    harness = start_service(broker.config_table).set_fire("dock").run_for(1)
    wait_until_online(harness, broker.create_subscriber())
    broker.stop()
    subscriber = broker.start().create_subscriber()
    base_topic = wait_until_online(harness, subscriber)
    wait_until(lambda: len(get_entities(subscriber)) == 14 and f"{base_topic}/state" in subscriber.latest_payloads)
    assert "Fire" in get_active_sensors(subscriber)


def test_stale_entities_are_deleted(start_service, broker):
    subscriber = broker.create_subscriber()
    harness = start_service(broker.config_table + COMMANDS_TOML)
    wait_until_online(harness, subscriber)
    assert {"Silence", "Reset", "yard fire"} <= get_entities(subscriber).keys()
    harness.close()
    start_service(broker.config_table, cameras=["dock"])
    wait_until(lambda: len(get_entities(subscriber)) == 9)
    assert "dock fire" in get_entities(subscriber)


@pytest.mark.parametrize(("commands_toml", "expected_events"), [("", []), ('commands = ["silence"]', ["silenced"])])
def test_only_allowed_commands_are_executed(start_service, broker, commands_toml, expected_events):
    subscriber = broker.create_subscriber()
    harness = start_service(broker.config_table + commands_toml).set_fire("dock").run_for(1)
    base_topic = wait_until_online(harness, subscriber)
    for payload in ("reset", "isolate", "test_output", b"\xff" * 100_000, " Silence\n", "silence"):
        subscriber.publish(f"{base_topic}/command", payload)
    wait_until(lambda: process_commands(harness) or len(harness.get_events("silenced")) == len(expected_events))
    assert [event.event_type for event in harness.events if event.actor] == expected_events
    assert harness.is_high("siren") == (not expected_events)


def test_retained_command_is_ignored_when_published_and_when_redelivered(start_service, broker, caplog):
    subscriber = broker.create_subscriber()
    harness = start_service(broker.config_table + COMMANDS_TOML).set_fire("dock").run_for(1)
    command_topic = f"{wait_until_online(harness, subscriber)}/command"
    subscriber.publish(command_topic, "reset", retain=True)
    wait_until(lambda: caplog.text.count("ignored a retained reset") == 1)
    harness.close()
    harness = start_service(broker.config_table + COMMANDS_TOML)
    wait_until(lambda: caplog.text.count("ignored a retained reset") == 2)
    assert harness.run_for(1).is_high("siren")
    subscriber.publish(command_topic, get_entities(subscriber)["Reset"]["payload_press"])
    wait_until(lambda: not harness.run_for(0.25).is_high("siren"))
    assert harness.get_events("reset", actor="MQTT")


def test_isolate_switch_expires_and_cannot_touch_an_armed_voter(start_service, broker):
    subscriber = broker.create_subscriber()
    tables = ARMED_RELEASE_TOML + broker.config_table + 'commands = ["isolate"]\nisolate_minutes = 1'
    harness = start_service(tables, cameras=["dock", "yard", "shed"])
    base_topic = wait_until_online(harness, subscriber)
    assert [name for name in get_entities(subscriber) if "isolate" in name.lower()] == ["shed isolate"]
    for topic, payload in [("command", "isolate"), ("isolate/dock", "ON"), ("isolate/shed", "ON")]:
        subscriber.publish(f"{base_topic}/{topic}", payload)
    wait_until(lambda: harness.run_once() or "shed isolate" in get_active_sensors(subscriber))
    assert harness.service.get_status().isolated == (("shed", 60),)
    harness.run_for(60, 2)
    wait_until(lambda: "shed isolate" not in get_active_sensors(subscriber))


@pytest.mark.parametrize("rejection", [b"\x20\x02\x00\x01", b""], ids=["connack", "disconnection"])
def test_broker_that_speaks_only_mqtt_311_works_and_survives_a_restart(start_service, broker, rejection):
    with run_mqtt311_proxy(broker.port, rejection) as port:
        subscriber = broker.create_subscriber()
        harness = start_service(f'[mqtt]\nhost = "127.0.0.1"\nport = {port}\n{COMMANDS_TOML}')
        base_topic = wait_until_online(harness, subscriber)
        harness.set_fire("dock", kind="smoke").run_for(1)
        wait_until(lambda: subscriber.get_alerts("alarm") and "dock smoke" in get_active_sensors(subscriber))
        broker.stop()
        subscriber = broker.start().create_subscriber()
        wait_until_online(harness, subscriber)
        subscriber.publish(f"{base_topic}/command", "silence")
        wait_until(lambda: not harness.run_for(0.25).is_high("siren"))
        thread_name = f"paho-mqtt-client-{harness.attached.device.id}"
        wait_until(lambda: [thread.name for thread in threading.enumerate()].count(thread_name) == 1)


def test_wrong_password_raises_a_fault_and_is_not_logged(start_service, broker, caplog):
    credentials = CREDENTIALS_TOML.replace("Zq7Vx9Kw", "Zq7Vx9Kw!")
    harness = start_service(broker.config_table + credentials + "[alerts]\ntrouble_after_s = 1")
    expected_detail = "mqtt: the broker refused the connection: Not authorized"
    wait_until(lambda: expected_detail in str(harness.run_for(0.25).service.get_status()))
    assert not contains_password(caplog.text)


def test_alert_denied_by_the_acl_stays_queued(start_service, create_broker, tmp_path):
    (tmp_path / "acl").write_text("topic read #\n")
    harness = start_service(create_broker(f"acl_file {tmp_path / 'acl'}").start().config_table)
    (worker,) = harness.attached.outbox.workers
    wait_until(lambda: worker.error_message == "the broker rejected the message: Not authorized")
    assert (worker.delivered_count, len(worker.pending_messages)) == (0, 1)


def test_oversized_image_is_dropped_without_disconnecting(start_service, create_broker, caplog):
    broker = create_broker("max_packet_size 1500").start()
    subscriber = broker.create_subscriber()
    harness = start_service(broker.config_table).set_fire("dock").run_for(1)
    wait_until(lambda: "dropped the picture alert" in caplog.text)
    harness.set_fire("yard").run_for(1)
    wait_until(lambda: len(subscriber.get_alerts("alarm")) == 2)
    assert b"offline" not in [message.payload for message in subscriber.messages]


@pytest.mark.parametrize("is_trusted", [True, False])
def test_tls_verifies_the_broker_certificate(start_service, create_broker, tmp_path, is_trusted):
    create_certificate(tmp_path)
    broker = create_broker(f"certfile {tmp_path}/ca.pem\nkeyfile {tmp_path}/key.pem").start()
    harness = start_service(broker.config_table + "tls = true\n" + is_trusted * 'ca_file = "ca.pem"')
    (worker,) = harness.attached.outbox.workers
    wait_until(lambda: worker.delivered_count or "cannot connect" in (worker.error_message or ""))
    assert worker.delivered_count == is_trusted


def test_identically_configured_devices_share_a_broker_and_killed_ones_go_offline(tmp_path):
    result = run_fleet(tmp_path, group_sizes=(4, 2))
    assert (result.online_count, result.alarm_count, result.image_count) == (6, 6, 6)
    assert (result.offline_count, result.reconnection_count) == (2, 0)
