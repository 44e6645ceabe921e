"""Publishes alerts, state and availability to an MQTT broker, and receives commands from it."""

import json
import logging
import math
import threading
import time
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from emberwatch.alerts.channel import Alert, AlertChannel, DeliveryError, RejectedError, UnreachableError
from emberwatch.alerts.device import DeviceIdentity
from emberwatch.alerts.discovery import create_discovery_payloads, create_state_payload, get_base_topic
from emberwatch.config.alerts import MqttSettings
from emberwatch.core.errors import EmberwatchError
from emberwatch.service.api import Command, ServiceStatus

if TYPE_CHECKING:
    from paho.mqtt.client import Client, MQTTMessage
    from paho.mqtt.reasoncodes import ReasonCode

logger = logging.getLogger(__name__)

MAX_RECONNECT_DELAY_S = 15
CONNECTION_WAIT_S = 1.0
MIN_COMMAND_INTERVAL_S = 1.0  # each command costs a journal commit and an alert to every destination
MAX_UNACKNOWLEDGED_MESSAGES = 20
PACKET_HEADER_BYTES = 16


class MqttChannel(AlertChannel):
    """Uses MQTT 5, in which the broker reports rejected messages and preserves the retain flag, or else 3.1.1.

    The commands that `settings.commands` allows are passed to `execute_command`, but never one that isolates any of
    `armed_voter_names`. `timeout_s` limits the wait for the broker's acknowledgement of an alert.
    """

    def __init__(
        self,
        settings: MqttSettings,
        device: DeviceIdentity,
        camera_names: Collection[str],
        execute_command: Callable[[Command], object],
        timeout_s: float,
        armed_voter_names: Collection[str],
    ) -> None:
        self._settings = settings
        self._device = device
        self._camera_names = camera_names
        self._execute_command = execute_command
        self._timeout_s = timeout_s
        self._base_topic = get_base_topic(settings, device)
        switch_names = [
            name for name in camera_names if "isolate" in settings.commands and name not in armed_voter_names
        ]
        switch_topics = {name: f"{self._base_topic}/isolate/{name}" for name in switch_names}
        self._commands = _create_commands(settings, f"{self._base_topic}/command", switch_topics)
        self._command_topics = {topic for topic, _ in self._commands}
        self._discovery_payloads = (
            create_discovery_payloads(settings, device, camera_names, switch_topics) if settings.discovery else {}
        )
        self._client: Client | None = None
        self._client_lock = threading.Lock()
        self._is_closed = False
        self._uses_mqtt5 = True
        self._has_connack = False  # since the last disconnection, and other than a rejection of the protocol version
        self._fallback_delay_s = 1.0
        self._connected = threading.Event()
        self._disconnect_reason = "not connected yet"
        self._state_json = json.dumps(create_state_payload(ServiceStatus(), device, camera_names))
        self._state_lock = threading.Lock()
        self._max_packet_bytes = math.inf
        self._rejection_reasons: dict[int, str] = {}  # by message ID
        self._last_command_times_s: dict[Command, float] = {}

    @property
    def connection_error(self) -> str | None:
        return None if self._connected.is_set() else self._disconnect_reason

    def open(self) -> None:
        self._start_client(uses_mqtt5=True)
        logger.info("MQTT topics begin with %s", self._base_topic)

    def _start_client(self, uses_mqtt5: bool) -> None:
        from paho.mqtt.client import MQTT_CLEAN_START_FIRST_ONLY, Client, MQTTv5, MQTTv311
        from paho.mqtt.enums import CallbackAPIVersion

        settings = self._settings
        client = Client(CallbackAPIVersion.VERSION2, self._device.id, protocol=MQTTv5 if uses_mqtt5 else MQTTv311)
        if settings.username:
            client.username_pw_set(settings.username, settings.password.get_secret_value())
        if settings.tls:
            try:
                client.tls_set(str(settings.ca_file) if settings.ca_file else None)
            except OSError:
                raise DeliveryError("ca_file cannot be read as a certificate") from None
        client.will_set(f"{self._base_topic}/availability", "offline", qos=1, retain=True)
        client.reconnect_delay_set(1, MAX_RECONNECT_DELAY_S)
        client.max_queued_messages_set(MAX_UNACKNOWLEDGED_MESSAGES)
        client.suppress_exceptions = True  # an exception in a callback would otherwise stop reconnection
        client.on_connect, client.on_connect_fail = self._on_connect, self._on_connect_fail
        client.on_disconnect, client.on_publish = self._on_disconnect, self._on_publish
        client.on_message = self._on_message
        port = settings.port or (8883 if settings.tls else 1883)
        # With a clean start, which is the default in 3.1.1, the broker queues no commands while the device is offline.
        client.connect_async(
            settings.host, port, settings.keepalive_s, clean_start=True if uses_mqtt5 else MQTT_CLEAN_START_FIRST_ONLY
        )
        with self._client_lock:
            if not self._is_closed:
                self._client, self._uses_mqtt5 = client, uses_mqtt5
                client.loop_start()

    def _switch_protocol(self, uses_mqtt5: bool) -> None:
        try:
            self._start_client(uses_mqtt5)
        except DeliveryError as error:
            self._disconnect_reason = str(error)
            self._schedule_protocol_switch(uses_mqtt5, MAX_RECONNECT_DELAY_S)

    def _schedule_protocol_switch(self, uses_mqtt5: bool, delay_s: float) -> None:
        if not self._is_closed:
            timer = threading.Timer(delay_s, self._switch_protocol, [uses_mqtt5])
            timer.daemon = True
            timer.start()

    def send_alert(self, alert: Alert, attachment: bytes | None) -> None:
        if not (self._client and self._connected.wait(CONNECTION_WAIT_S)):
            raise UnreachableError(self._disconnect_reason, retry_after_s=0)
        topic = f"{self._base_topic}/{alert['event']}/{alert['camera']}" if attachment else f"{self._base_topic}/event"
        payload = attachment or json.dumps(alert).encode()
        packet_bytes = len(payload) + len(topic.encode()) + PACKET_HEADER_BYTES
        if packet_bytes > self._max_packet_bytes:  # the broker would disconnect at every retry
            raise RejectedError(f"its {packet_bytes} bytes exceed the broker's limit of {self._max_packet_bytes}")
        message = self._client.publish(topic, payload, qos=1, retain=bool(attachment))
        with suppress(RuntimeError, ValueError):  # paho raises these if the message was not sent
            message.wait_for_publish(self._timeout_s)
            if message.is_published():
                if reason := self._rejection_reasons.pop(message.mid, None):
                    raise DeliveryError(f"the broker rejected the message: {reason}")
                return
        raise DeliveryError(f"the broker did not acknowledge the message within {self._timeout_s:g} s")

    def publish_state(self, status: ServiceStatus) -> None:
        """Publish `status` if it changed. QoS is 0, since at QoS 1 paho would resend a stale state on reconnecting."""
        state_json = json.dumps(create_state_payload(status, self._device, self._camera_names))
        with self._state_lock:
            if state_json != self._state_json and self._client and self._connected.is_set():
                self._client.publish(f"{self._base_topic}/state", state_json, retain=True)
            self._state_json = state_json

    def close(self) -> None:
        with self._client_lock:
            self._is_closed = True
        if self._client:
            with suppress(RuntimeError, ValueError):
                message = self._client.publish(f"{self._base_topic}/availability", "offline", qos=1, retain=True)
                message.wait_for_publish(1)
            self._client.disconnect()

    def _on_connect(self, client: "Client", _: Any, flags: Any, reason: "ReasonCode", properties: Any) -> None:
        from paho.mqtt.subscribeoptions import SubscribeOptions

        if reason == "Unsupported protocol version":
            return
        self._has_connack = True
        if reason.is_failure:
            self._disconnect_reason = f"the broker refused the connection: {reason}"
            return
        self._max_packet_bytes = getattr(properties, "MaximumPacketSize", math.inf)
        self._fallback_delay_s = 1.0
        for topic in self._command_topics:
            client.subscribe(topic, options=SubscribeOptions(retainAsPublished=True) if self._uses_mqtt5 else None)
        if self._settings.discovery:  # to find the stale entities of an earlier configuration
            discovery_filter = f"{self._settings.discovery_prefix}/+/{self._device.id}/+/config"
            client.subscribe(discovery_filter, options=SubscribeOptions(noLocal=True) if self._uses_mqtt5 else None)
        for topic, payload in self._discovery_payloads.items():
            client.publish(topic, json.dumps(payload), retain=True)
        with self._state_lock:  # the state comes first, or a stale one would briefly count as current
            client.publish(f"{self._base_topic}/state", self._state_json, retain=True)
            client.publish(f"{self._base_topic}/availability", "online", retain=True)
            self._disconnect_reason = "the connection was lost"
            self._connected.set()

    def _on_connect_fail(self, *_: Any) -> None:
        self._disconnect_reason = "cannot connect: check the broker's host, port and certificate"

    def _on_disconnect(self, client: "Client", *_: Any) -> None:
        """A 3.1.1 broker rejects version 5 or just disconnects. So may a restarting one, so 3.1.1 never persists."""
        self._connected.clear()
        has_connack, self._has_connack = self._has_connack, False
        if self._uses_mqtt5 and has_connack:
            return  # paho reconnects
        client.on_disconnect = None
        # After `disconnect`, paho would still reconnect, and displace the next client, which has the same ID.
        client.loop_stop()
        if self._uses_mqtt5:
            self._schedule_protocol_switch(False, 0)
        else:
            self._schedule_protocol_switch(True, self._fallback_delay_s)
            self._fallback_delay_s = min(2 * self._fallback_delay_s, MAX_RECONNECT_DELAY_S)

    def _on_publish(self, client: "Client", _: Any, message_id: int, reason: "ReasonCode", properties: Any) -> None:
        if reason.is_failure:
            self._rejection_reasons[message_id] = str(reason)
        else:
            self._rejection_reasons.pop(message_id, None)

    def _on_message(self, client: "Client", _: Any, message: "MQTTMessage") -> None:
        if message.topic in self._command_topics:
            payload = message.payload[:64].decode(errors="replace").strip().lower()
            if command := self._commands.get((message.topic, payload)):
                self._handle_command(command, message.retain)
        elif message.retain and message.topic not in self._discovery_payloads:
            client.publish(message.topic, retain=True)  # an empty retained payload deletes the entity

    def _handle_command(self, command: Command, is_retained: bool) -> None:
        if time.monotonic() < self._last_command_times_s.get(command, 0.0) + MIN_COMMAND_INTERVAL_S:
            return
        if is_retained:  # it would be redelivered at every reconnection, and could silence a later fire
            logger.warning("mqtt: ignored a retained %s command", command.action)
            return
        self._last_command_times_s[command] = time.monotonic()
        try:
            self._execute_command(command)
        except EmberwatchError as error:
            logger.warning("mqtt: %s", error)


def _create_commands(
    settings: MqttSettings, command_topic: str, switch_topics: Mapping[str, str]
) -> dict[tuple[str, str], Command]:
    """Return every command that may be executed, by (topic, lower-case payload)."""
    commands: dict[tuple[str, str], Command] = {
        (command_topic, action): Command(action, "MQTT") for action in settings.button_actions
    }
    for name, topic in switch_topics.items():
        commands[topic, "on"] = Command("isolate", "MQTT", (name,), 60 * settings.isolate_minutes)
        commands[topic, "off"] = Command("end_isolation", "MQTT", (name,))
    return commands
