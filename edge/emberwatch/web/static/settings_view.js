// The settings view: cameras and their sensitivity, alert destinations, and schedules.

import { fetchJson, getCameraPath, reportErrors, sendRequest, startPolling } from "./api.js";
import { createCard, createErrorRenderer, html, renderIfChanged, setChildren, showDialog, showToast } from "./dom.js";
import { WATCH_TITLES } from "./formatting.js";
import { subscribeToStatus } from "./panel.js";
import {
  createCameraForm,
  createDestinationForm,
  createScheduleForm,
  createSubscriptionFields,
  DAY_LABELS,
  EVENT_LABELS,
  listScheduleTargets,
  readSubscription,
  SENSITIVITY_LABELS,
} from "./settings_forms.js";

const REFRESH_INTERVAL_MS = 5000;

const getDestinationName = ({ type, number }) => (number ? `${type} #${number}` : type);

const createButton = (label, subject, handler) =>
  html("button.small", { type: "button", "aria-label": `${label} ${subject}`, onclick: reportErrors(handler) }, label);

const createRow = (title, details, ...controls) =>
  html("li.row.wrap", {}, html("div", {}, html("strong", {}, title), details.map((text) => text && html("p.muted", {}, text))), html("div.row", {}, controls));

export function createSettingsView({ site, signal }) {
  const [notice, scheduleForm] = [html("div.stack"), html("div")];
  const [cameras, destinations, schedules] = Array.from({ length: 3 }, () => html("ul.divided-list"));
  const testResults = html("ul.test-results", { role: "status" });
  let saveCount = 0;

  /** Sends a change and shows the settings that the device returns. Rejects if the device refuses it. */
  async function saveChange(path, method, body, message) {
    const settings = await (await sendRequest(`settings/${path}`, method, body)).json();
    saveCount += 1;
    setChildren(testResults);
    renderSettings(settings);
    showToast(message);
  }

  function renderSettings({ revision, locked, restart_needed: restartNeeded, ...settings }) {
    const messages = [locked, ...restartNeeded.map((setting) => `Changed in the file, but not applied until a restart: ${setting}`)];
    renderIfChanged(notice, messages, () => messages.map((message) => message && html("p.card.error", {}, message)));
    renderIfChanged(cameras, settings.cameras, (rows) => rows.map((camera) => createCameraRow(camera, saveChange)));
    renderIfChanged(destinations, [revision, settings.destinations], ([, rows]) =>
      rows.length ? rows.map((row) => createDestinationRow(row, revision, saveChange)) : html("li.error", {}, "No alerts are sent to anyone."),
    );
    renderIfChanged(schedules, [revision, settings.schedules], ([, rows]) =>
      rows.map((row, index) => createScheduleRow(row, index + 1, revision, saveChange)),
    );
    testButton.hidden = !settings.destinations.length;
  }

  async function sendTestAlerts() {
    testButton.disabled = true;
    setChildren(testResults, html("li.muted", {}, "Sending…"));
    try {
      const { destinations: results } = await (await sendRequest("settings/test-alerts", "POST", {})).json();
      setChildren(testResults, results.map(({ name, error }) => html(error ? "li.error" : "li", {}, `${name}: ${error ?? "delivered"}`)));
    } catch (error) {
      setChildren(testResults, html("li.error", {}, error.message));
    }
    testButton.disabled = false;
  }

  async function refreshSettings() {
    const previousSaveCount = saveCount;
    const settings = await fetchJson("settings");
    if (saveCount === previousSaveCount) renderSettings(settings); // otherwise the response may predate the save
  }

  const testButton = html("button", { type: "button", hidden: true, onclick: sendTestAlerts }, "Send a test alert");
  startPolling(signal, REFRESH_INTERVAL_MS, refreshSettings, createErrorRenderer(notice));
  // `site` is updated in place when a camera or a zone changes.
  subscribeToStatus(signal, () =>
    renderIfChanged(scheduleForm, listScheduleTargets(site), (targets) =>
      targets.length ? createScheduleForm(targets, saveChange) : html("p.muted", {}, "Every camera votes for an armed release, so schedules are set at the device."),
    ),
  );
  return html(
    "div.stack.settings",
    {},
    notice,
    createCard("Cameras", cameras, createCameraForm(saveChange)),
    createCard("Alerts", destinations, createDestinationForm(saveChange), testButton, testResults),
    createCard("Schedules", schedules, scheduleForm),
  );
}

function createCameraRow({ name, source, sensitivity, locked }, saveChange) {
  const path = getCameraPath(name);
  const options = Object.entries(SENSITIVITY_LABELS).map(([value, label]) => html("option", { value, selected: value === sensitivity }, label));
  const saveSensitivity = () =>
    saveChange(path, "PATCH", { sensitivity: select.value }, `${name} now has ${select.value} sensitivity.`).catch((error) => {
      select.value = sensitivity;
      throw error;
    });
  const select = html("select", { "aria-label": `Sensitivity of ${name}`, disabled: Boolean(locked), onchange: reportErrors(saveSensitivity) }, options);
  async function removeCamera() {
    if (!(await showDialog(`Remove ${name}?`, "Remove", html("p", {}, "It stops detecting fire at once, and its zones are deleted. Its incidents remain.")))) return;
    await saveChange(path, "DELETE", undefined, `${name} was removed.`);
  }
  return createRow(name, [source, locked], select, !locked && createButton("Remove", name, removeCamera));
}

function createDestinationRow(destination, revision, saveChange) {
  const name = getDestinationName(destination);
  const path = `destinations/${destination.type}/${destination.number}`;
  const summary = [...destination.events.map((category) => EVENT_LABELS[category]), destination.pictures && "Pictures"].filter(Boolean).join(" · ");
  if (!destination.number) return createRow(name, [summary, "The broker is set in the configuration file."]);
  async function editDestination() {
    const formData = await showDialog(`Alerts to ${name}`, "Save", createSubscriptionFields(destination));
    if (formData) await saveChange(path, "PATCH", { revision, ...readSubscription(formData) }, `${name} was saved.`);
  }
  async function removeDestination() {
    if (!(await showDialog(`Remove ${name}?`, "Remove", html("p", {}, "It receives no more alerts, including any that are still queued.")))) return;
    await saveChange(path, "DELETE", { revision }, `${name} was removed.`);
  }
  return createRow(name, [`${destination.scheme}://…`, summary], createButton("Edit", name, editDestination), createButton("Remove", name, removeDestination));
}

function createScheduleRow({ camera, zone, watch, sensitivity, days, start, end, timezone, locked }, number, revision, saveChange) {
  const title = zone ? `${camera}/${zone}: ${WATCH_TITLES[watch]}` : `${camera}: ${SENSITIVITY_LABELS[sensitivity]}`;
  const period = `${days.map((day) => DAY_LABELS[day]).join(", ")} · ${start.slice(0, 5)} to ${end.slice(0, 5)} · ${timezone ?? "the device's time zone"}`;
  async function removeSchedule() {
    if (!(await showDialog("Remove this schedule?", "Remove", html("p", {}, title), html("p.muted", {}, period)))) return;
    await saveChange(`schedules/${number}`, "DELETE", { revision }, "The schedule was removed.");
  }
  return createRow(title, [period, locked], !locked && createButton("Remove", `schedule #${number}`, removeSchedule));
}
