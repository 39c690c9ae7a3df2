// Swaps in a new <main> now and then, which leaves the scroll position and the search box alone.
const PAUSE_MS = 10000;

async function refresh() {
  if (!document.hidden && getSelection().isCollapsed) {
    try {
      const html = await (await fetch(location.href)).text();
      const page = new DOMParser().parseFromString(html, "text/html");
      document.querySelector("main").replaceWith(page.querySelector("main"));
    } catch {
      document.querySelector("main").classList.add("stale");
    }
  }
  setTimeout(refresh, PAUSE_MS);
}

setTimeout(refresh, PAUSE_MS);
