// Shows a fragment from guardian.rendering.html. Its links navigate without reloading the app.
export default function ({ data, parentElement }) {
  const root = parentElement.querySelector(".guardian");
  root.innerHTML = data;
  root.onclick = (event) => {
    const link = event.target.closest("a");
    if (!link || event.metaKey || event.ctrlKey || event.shiftKey) return;
    event.preventDefault();
    // A link that starts with "?" selects something on the same page, so the scroll position stays.
    if (!link.getAttribute("href").startsWith("?")) document.querySelector(".stMain")?.scrollTo(0, 0);
    history.pushState({}, "", link.href);
    dispatchEvent(new PopStateEvent("popstate"));
  };
}
