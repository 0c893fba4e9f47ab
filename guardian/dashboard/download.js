// Saves a file that the current script run produced. A repeated render must not save it again.
export default async function ({ data }) {
  if (window.guardianDownloadId === data.id) return;
  window.guardianDownloadId = data.id;
  const response = await fetch(`data:application/octet-stream;base64,${data.content}`);
  const url = URL.createObjectURL(await response.blob());
  Object.assign(document.createElement("a"), { href: url, download: data.name }).click();
  setTimeout(() => URL.revokeObjectURL(url), 60_000);
}
