// Shows how far a job is, and loads the page again when it has ended.
const job = document.getElementById("job");
const bar = job.querySelector("progress");
const label = job.querySelector("span");

async function follow() {
  for (;;) {
    const state = await (await fetch(job.dataset.address)).json();
    if (!state.running) return location.reload();
    if (label.textContent !== state.text) label.textContent = state.text;
    if (state.total) bar.value = state.done / state.total;
    else bar.removeAttribute("value");
  }
}

follow().catch(() => (label.textContent = "The explorer has stopped."));
