"use strict";

const ui = Object.fromEntries([...document.querySelectorAll("[id]")].map((element) => [element.id, element]));
let languages = [], models = [], limit = 0, pending = null;

async function call(path, options) {
  const response = await fetch(path, options);
  const body = await response.json().catch(() => null);
  if (!response.ok || !body) throw new Error(body?.error ?? `The server answered ${response.status}.`);
  return body;
}

const language = (code) => languages.find((one) => one.code === code);

function say(message, isAlert = false) {
  ui.status.textContent = message;
  ui.status.classList.toggle("alert", isAlert);
}

function fill(select, choices, wanted) {
  select.replaceChildren(...choices.map(({ code, name }) => new Option(name, code, false, code === wanted)));
}

function showLanguages(target = ui.target.value) {
  const source = language(ui.source.value);
  const isTarget = ({ code }) => (source ? [source] : languages).some((one) => one.targets.includes(code));
  fill(ui.target, languages.filter(isTarget), target);
  ui.swap.disabled = !language(ui.target.value).targets.includes(ui.source.value);
  ui.text.lang = source?.code ?? "";
  ui.translation.lang = ui.target.value;
  const model = models.find((one) => one.source === ui.source.value && one.target === ui.target.value);
  const score = model?.test?.["chrf++"];
  const scored = score ? `, chrF++ ${score.toFixed(1)} of 100 on its test set` : "";
  ui.model.textContent = model ? `This translator: ${model.description}${scored}.` : "";
}

function showCount() {
  const count = [...ui.text.value].length;
  ui.count.textContent = `${count.toLocaleString()} / ${limit.toLocaleString()}`;
  ui.count.classList.toggle("alert", count > limit);
}

function show(text) {
  ui.translation.textContent = text;
  ui.translation.ariaBusy = "false";
  ui.copy.disabled = !text;
}

async function translate() {
  pending?.abort(); // an older answer must not replace a newer one
  const { signal } = (pending = new AbortController());
  if (!ui.text.value.trim()) return show(""), say("");
  ui.translation.ariaBusy = "true";
  say("Translating…");
  const fields = { q: ui.text.value, source: ui.source.value, target: ui.target.value, api_key: ui.key.value };
  try {
    const answer = await call("translate", { method: "POST", body: new URLSearchParams(fields), signal });
    const detected = language(answer.detectedLanguage?.language);
    show(answer.translatedText);
    say(answer.warnings?.join("; ") ?? (detected ? `From ${detected.name}` : ""), Boolean(answer.warnings));
  } catch (error) {
    if (signal.aborted) return;
    show("");
    say(error instanceof TypeError ? "The server cannot be reached." : error.message, true);
  }
}

async function start() {
  let settings;
  [languages, models, settings] = await Promise.all(["languages", "models", "frontend/settings"].map((path) => call(path)));
  limit = settings.charLimit;
  ui.key.hidden = !settings.keyRequired;
  const sources = languages.filter((one) => one.targets.length);
  const detect = sources.length > 1 ? [{ code: "auto", name: "Detect language" }] : [];
  fill(ui.source, [...sources, ...detect], settings.language.source.code);
  showLanguages(settings.language.target.code);
  showCount();
  ui.source.onchange = ui.target.onchange = () => (showLanguages(), translate());
  ui.text.oninput = showCount;
}

ui.form.onsubmit = (event) => (event.preventDefault(), translate());
ui.text.onkeydown = (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) translate();
};
ui.swap.onclick = () => {
  const target = ui.source.value;
  ui.source.value = ui.target.value;
  ui.text.value = ui.translation.textContent || ui.text.value;
  showLanguages(target);
  showCount();
  translate();
};
ui.copy.onclick = async () => {
  getSelection().selectAllChildren(ui.translation);
  // Over plain HTTP, a browser has the clipboard API for loopback only.
  await (navigator.clipboard?.writeText(ui.translation.textContent) ?? document.execCommand("copy"));
  say("Copied");
};
start().catch((error) => say(error.message, true));
