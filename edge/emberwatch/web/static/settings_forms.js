// The forms that add a camera, an alert destination and a schedule. A failed request keeps what was typed.

import { sendRequest } from "./api.js";
import { html, setChildren } from "./dom.js";
import { WATCH_TITLES } from "./formatting.js";
import { formatZoneTarget, isArmedVoter } from "./isolation.js";

export const EVENT_LABELS = { alarms: "Alarms", prealarms: "Pre-alarms", faults: "Faults", operations: "Operator actions", service: "Start and stop" };
export const SENSITIVITY_LABELS = { low: "Low sensitivity", normal: "Normal sensitivity", high: "High sensitivity" };
export const DAY_LABELS = { mon: "Mon", tue: "Tue", wed: "Wed", thu: "Thu", fri: "Fri", sat: "Sat", sun: "Sun" };

const DEFAULT_SUBSCRIPTION = { events: ["alarms", "faults", "operations", "service"], pictures: true };
const LITERAL_TEXT = { autocomplete: "off", autocapitalize: "none", spellcheck: "false" };

const postJson = async (path, body) => (await sendRequest(`settings/${path}`, "POST", body)).json();

const createField = (label, name, attributes) => html("label", {}, label, html("input", { name, ...LITERAL_TEXT, ...attributes }));

const createSelect = (label, name, options) =>
  html("label", {}, label, html("select", { name }, options.map(([value, text]) => html("option", { value }, text))));

const createCheckbox = (label, attributes) => html("label.checkbox", {}, html("input", { type: "checkbox", ...attributes }), label);

// "new-password" stops a browser from filling in the web UI's own password.
const createCredentialFields = () =>
  html("div.field-pair", {}, createField("Username", "username"), createField("Password", "password", { type: "password", autocomplete: "new-password" }));

export const createSubscriptionFields = ({ events, pictures }) =>
  html(
    "div.checkbox-grid",
    {},
    Object.entries(EVENT_LABELS).map(([value, label]) => createCheckbox(label, { name: "events", value, checked: events.includes(value) })),
    createCheckbox("Pictures", { name: "pictures", checked: pictures }),
  );

export const readSubscription = (formData) => ({ events: formData.getAll("events"), pictures: formData.has("pictures") });

/**
 * Returns a collapsed form as `element`, and `runRequest(progressText, request)`, which disables the form while the
 * async function `request` runs, and shows its error. `submit` receives the FormData; on success the form is cleared.
 */
function createCollapsibleForm(title, submitLabel, submit, fields, extraButton) {
  const message = html("p", { role: "status" });
  const fieldset = html("fieldset.stack", {}, fields, message, html("div.row.align-end", {}, extraButton, html("button.primary", {}, submitLabel)));
  async function runRequest(progressText, request) {
    const formData = new FormData(form); // a disabled fieldset has no data
    fieldset.disabled = true;
    Object.assign(message, { className: "muted", textContent: progressText });
    try {
      message.textContent = (await request(formData)) ?? "";
    } catch (error) {
      Object.assign(message, { className: "error", textContent: error.message });
    }
    fieldset.disabled = false;
  }
  function handleSubmit(event) {
    event.preventDefault();
    runRequest("Saving…", async (formData) => {
      await submit(formData);
      form.reset();
      element.open = false;
    });
  }
  const form = html("form", { onsubmit: handleSubmit, "aria-label": title }, fieldset);
  const element = html("details", {}, html("summary.button", {}, title), form);
  return { element, form, runRequest };
}

/** Returns the form that adds a camera. `saveChange(path, method, body, message)` sends the request. */
export function createCameraForm(saveChange) {
  const choices = html("div.choices");
  const preview = html("img", { hidden: true, alt: "The camera's test picture" });
  const readCamera = (formData) => ({ ...Object.fromEntries(formData), rotation: Number(formData.get("rotation")) });
  const createChoice = (label, onclick) => html("button", { type: "button", onclick }, label);

  function clearPreview() {
    URL.revokeObjectURL(preview.src);
    preview.hidden = true;
  }

  function selectSource(source) {
    form.elements.source.value = source;
    clearPreview();
  }

  async function searchCameras() {
    const { attached, network, error } = await postJson("discovery", {});
    setChildren(
      choices,
      attached.map(({ source, model }) => createChoice(`${model} (${source})`, () => selectSource(source))),
      network.map(({ address, name, hardware }) =>
        createChoice(`${name} ${hardware} (${address})`, () => runRequest("Asking for its streams…", (formData) => listStreams(address, formData))),
      ),
    );
    return error ?? (choices.children.length ? "Enter the camera's username and password, then choose it." : "No camera answered. Enter its address.");
  }

  async function listStreams(address, formData) {
    const { streams } = await postJson("streams", { address, username: formData.get("username"), password: formData.get("password") });
    const formatStream = ({ name, size_wh: size, recommended }) => [name, size?.join("×"), recommended && "(recommended)"].filter(Boolean).join(" ");
    setChildren(choices, streams.map((stream) => createChoice(formatStream(stream), () => selectSource(stream.url))));
    selectSource(streams.find((stream) => stream.recommended)?.url ?? "");
  }

  async function loadTestPicture(formData) {
    clearPreview();
    const { name: _, ...camera } = readCamera(formData);
    const response = await sendRequest("settings/test-picture", "POST", camera);
    Object.assign(preview, { src: URL.createObjectURL(await response.blob()), hidden: false });
    return `The camera sends ${response.headers.get("X-Size").replace("x", "×")} pixels.`;
  }

  const addCamera = (formData) => saveChange("cameras", "POST", readCamera(formData), `${formData.get("name")} was added.`);
  const fields = [
    createField("Name", "name", { required: true, maxlength: 48, placeholder: "Loading dock" }),
    createCredentialFields(),
    createChoice("Search for cameras", () => runRequest("Searching…", searchCameras)),
    choices,
    createField("Address", "source", { required: true, placeholder: "rtsp://192.168.1.20/stream1" }),
    createSelect("Rotation", "rotation", [0, 90, 180, 270].map((degrees) => [degrees, degrees ? `${degrees}° clockwise` : "None"])),
    preview,
  ];
  const testButton = createChoice("Test picture", () => runRequest("Connecting…", loadTestPicture));
  const { element, form, runRequest } = createCollapsibleForm("Add a camera", "Add camera", addCamera, fields, testButton);
  form.addEventListener("input", (event) => event.target.name !== "name" && clearPreview());
  form.addEventListener("reset", () => {
    clearPreview();
    setChildren(choices);
  });
  return element;
}

/** Returns the form that adds an alert destination. `saveChange` is as for `createCameraForm`. */
export function createDestinationForm(saveChange) {
  function addDestination(formData) {
    const { type, url, username, password } = Object.fromEntries(formData);
    const credentials = type === "webhook" && { username, password };
    return saveChange("destinations", "POST", { type, url, ...credentials, ...readSubscription(formData) }, "Saved. Send a test alert to check it.");
  }
  const fields = [
    createSelect("Type", "type", [["apprise", "Phone or e-mail (Apprise)"], ["webhook", "Webhook"]]),
    createField("URL", "url", { required: true, placeholder: "ntfys://ntfy.example.org/hall-2" }),
    html("div.webhook-only", {}, createCredentialFields()),
    createSubscriptionFields(DEFAULT_SUBSCRIPTION),
    html("p.muted", {}, "The URL is stored on the device and never shown again. To change it, add a new destination and remove the old one."),
  ];
  return createCollapsibleForm("Add a destination", "Add destination", addDestination, fields).element;
}

/** Returns the cameras and zones of `site` whose schedules can be changed over the network, as "CAMERA" or "CAMERA/ZONE". */
export const listScheduleTargets = (site) =>
  site.cameras
    .filter((camera) => !isArmedVoter(site, camera.name))
    .flatMap((camera) => [camera.name, ...camera.zone.map((zone) => formatZoneTarget(camera, zone))]);

/** Returns the form that adds a weekly schedule for one of `targets`. `saveChange` is as for `createCameraForm`. */
export function createScheduleForm(targets, saveChange) {
  function addSchedule(formData) {
    const { target, watch, sensitivity, start, end, timezone } = Object.fromEntries(formData);
    const [camera, zone] = target.split("/");
    const period = { days: formData.getAll("days"), start, end, timezone: timezone.trim() || null };
    if (!period.days.length) throw new Error("Select at least one day.");
    return saveChange("schedules", "POST", { camera, ...(zone ? { zone, watch } : { sensitivity }), ...period }, "The schedule was added.");
  }
  const fields = [
    createSelect("Camera or zone", "target", targets.map((target) => [target, target])),
    html("div.camera-only", {}, createSelect("The camera then has", "sensitivity", Object.entries(SENSITIVITY_LABELS).reverse())),
    html("div.zone-only", {}, createSelect("The zone then detects", "watch", Object.entries(WATCH_TITLES))),
    html("div.checkbox-grid", {}, Object.entries(DAY_LABELS).map(([value, label]) => createCheckbox(label, { name: "days", value, checked: true }))),
    html("div.field-pair", {}, createField("From", "start", { type: "time", required: true }), createField("Until", "end", { type: "time", required: true })),
    createField("Time zone", "timezone", { value: Intl.DateTimeFormat().resolvedOptions().timeZone, placeholder: "The device's" }),
    html("p.muted", {}, "A period starts on each selected day. It ends on the next day unless its end is later than its start."),
  ];
  return createCollapsibleForm("Add a schedule", "Add schedule", addSchedule, fields).element;
}
