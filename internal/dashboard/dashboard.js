// The server renders and escapes all HTML. This script fetches it, patches it into the page, and submits forms.

const pollIntervalMs = 1000
const requestTimeoutMs = 30_000
const main = document.querySelector('main')
const message = document.querySelector('#message')

/** The entity tag of the content of each element, and the address that it came from. */
const versions = new WeakMap()
let latestRefresh = 0
let isSubmitting = false

/** Moves a token from the address to local storage, which unlike a cookie is private to this port. */
function storeTokenFromAddress() {
  const token = new URLSearchParams(location.hash.slice(1)).get('token')
  if (!token) return
  localStorage.setItem('token', token)
  history.replaceState(null, '', location.pathname + location.search)
}

function callServer(address, { headers, ...options } = {}) {
  const token = (localStorage.getItem('token') ?? '').replace(/[^!-~]/g, '')
  const signal = AbortSignal.timeout(requestTimeoutMs)
  return fetch(address, { ...options, signal, headers: { ...headers, Authorization: `Bearer ${token}` } })
}

function parseHtml(html) {
  const template = document.createElement('template')
  template.innerHTML = html
  return template.content
}

const listTextFields = root => [...root.querySelectorAll('textarea, input:not([type=hidden])')]

/** Makes `current` equal to `expected` in place, which keeps the focus, the scroll positions and what is open or typed. */
function patchNode(current, expected) {
  if (current.nodeType !== Node.ELEMENT_NODE) {
    if (current.data !== expected.data) current.data = expected.data
    return
  }
  if (current.isEqualNode(expected)) return
  for (const name of current.getAttributeNames()) {
    if (name !== 'open' && !expected.hasAttribute(name)) current.removeAttribute(name)
  }
  for (const { name, value } of expected.attributes) {
    if (current.getAttribute(name) !== value) current.setAttribute(name, value)
  }
  if (!current.dataset.source) patchChildren(current, expected)
}

function patchChildren(parent, expectedParent) {
  // A button must not turn into another action while it has the focus.
  const getKey = node => `${node.nodeName} ${node.id ?? ''} ${node.nodeName === 'BUTTON' ? node.value : ''}`
  const unmatched = Map.groupBy([...parent.childNodes], getKey)
  const children = [...expectedParent.childNodes].map(expected => {
    const current = unmatched.get(getKey(expected))?.shift()
    if (current) patchNode(current, expected)
    return current ?? expected
  })
  for (const node of [...unmatched.values()].flat()) node.remove()
  let next = parent.firstChild
  for (const child of children) {
    if (child === next) next = next.nextSibling
    else parent.insertBefore(child, next)
  }
}

/** Forms that are being filled in keep the revision at which typing began, so that the server can reject them as stale. */
function keepEditedForms(page) {
  const actions = main.querySelector('#actions')
  if (!actions || !listTextFields(actions).some(field => field.value)) return
  page.querySelector('#actions')?.remove()
  page.querySelector('#status .reason')?.after(actions.cloneNode(true))
}

/** Returns the response for `address`, which is 304 if `element` already has its content. */
function fetchIfChanged(element, address) {
  const version = versions.get(element)
  return callServer(address, { headers: version?.address === address && version.tag ? { 'If-None-Match': version.tag } : {} })
}

async function refreshPanel(panel) {
  const address = panel.dataset.source
  if (versions.get(panel)?.address === address && !panel.hasAttribute('data-live')) return
  const response = await fetchIfChanged(panel, address)
  const text = await response.text()
  if (response.status === 304 || panel.dataset.source !== address) return
  if (response.ok) {
    patchChildren(panel, parseHtml(text))
    versions.set(panel, { address, tag: response.headers.get('ETag') })
  } else {
    panel.textContent = text
    versions.delete(panel)
  }
}

function showConnection(text, isFailure) {
  const connection = document.querySelector('#connection')
  if (connection.textContent !== text) connection.textContent = text
  connection.className = isFailure ? 'error' : ''
}

/** Brings the page up to date. `adoptRevision` applies the current revision even to a form that is being filled in. */
async function refreshPage({ adoptRevision = false } = {}) {
  const refreshId = ++latestRefresh
  const address = `/api${location.pathname}${location.search}`
  if (adoptRevision) versions.delete(main)
  try {
    const response = await fetchIfChanged(main, address)
    const text = await response.text()
    if (refreshId !== latestRefresh) return
    if (response.status === 401) {
      versions.delete(main)
      patchChildren(main, document.querySelector('#login').content.cloneNode(true).firstChild)
      return showConnection('Not signed in', true)
    }
    if (response.ok) {
      const page = parseHtml(text).firstChild
      if (!adoptRevision) keepEditedForms(page)
      patchNode(main, page)
      document.title = `${page.dataset.title} · goal-sidecar`
      versions.set(main, { address, tag: response.headers.get('ETag') })
    } else if (response.status !== 304) {
      return showConnection(text, true)
    }
    showConnection('Live', false)
    await Promise.all([...main.querySelectorAll('details[open] [data-source]')].map(refreshPanel))
  } catch {
    showConnection('The server is not responding. If it was restarted, open the address that it printed.', true)
  }
}

function showMessage(text, isSuccess) {
  message.hidden = false
  message.className = isSuccess ? 'done' : 'error'
  message.querySelector('p').textContent = text
}

async function submitAction(form, button) {
  isSubmitting = true
  try {
    const response = await callServer('/api/action', { method: 'POST', body: new URLSearchParams(new FormData(form, button)) })
    const text = await response.text()
    const isTextSent = button.value === 'tell' || button.value === 'limits'
    if (response.ok && isTextSent) form.reset()
    await refreshPage({ adoptRevision: response.ok || response.status === 409 })
    showMessage(text.trim(), response.ok)
  } catch {
    showMessage('The server did not respond, so the change may not have been applied.', false)
  } finally {
    isSubmitting = false
  }
}

document.addEventListener('submit', event => {
  event.preventDefault()
  const form = event.target
  if (form.id === 'token-form') {
    localStorage.setItem('token', form.elements.token.value)
    refreshPage()
  } else if (form.id !== 'search' && !isSubmitting) {
    submitAction(form, event.submitter)
  }
})

document.addEventListener('input', ({ target }) => {
  if (target.form?.id === 'search') {
    history.replaceState(null, '', target.value ? `/?${new URLSearchParams({ q: target.value })}` : '/')
    refreshPage()
  } else if (target.closest('#actions') && !target.value) {
    versions.delete(main) // The forms may have been kept at an old revision.
  }
})

document.addEventListener('toggle', ({ target }) => target.open && !isSubmitting && refreshPage(), true)

message.querySelector('button').addEventListener('click', () => {
  message.hidden = true
  main.focus()
})

addEventListener('hashchange', storeTokenFromAddress)
storeTokenFromAddress()
await refreshPage()

async function pollServer() {
  if (!document.hidden && !isSubmitting) await refreshPage()
  setTimeout(pollServer, pollIntervalMs)
}
setTimeout(pollServer, pollIntervalMs)
