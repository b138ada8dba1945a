// Describes a value that a callback threw. The client only extracts fields; the sidecar decides whether the error is transient.
import { getPath } from './properties.js'
import { sanitizeText } from './text.js'
import type { HostError } from './types.gen.js'

// These limits bound the size of the description.
const maxErrors = 32
const maxNames = 256
const maxNameLength = 128

/** Lists an error and its causes, outermost first. SDKs store a provider's response body in `error` or `data`. */
function listErrorChain(thrown: unknown): object[] {
  const chain = new Set<object>()
  const visit = (error: unknown): void => {
    if (typeof error !== 'object' || error === null || chain.has(error) || chain.size === maxErrors) return
    chain.add(error)
    for (const key of ['cause', 'lastError', 'error', 'data']) visit(getPath(error, key))
    const errors = getPath(error, 'errors')
    if (Array.isArray(errors)) errors.forEach(visit)
  }
  visit(thrown)
  return [...chain]
}

function listStatuses(error: object): unknown[] {
  return [
    getPath(error, 'status'),
    getPath(error, 'statusCode'),
    getPath(error, 'status_code'),
    getPath(error, 'response', 'status'),
    getPath(error, '$metadata', 'httpStatusCode'),
  ]
}

function listHeaders(error: object): unknown[] {
  return [
    getPath(error, 'headers'),
    getPath(error, 'responseHeaders'),
    getPath(error, 'response', 'headers'),
    getPath(error, '$response', 'headers'),
  ]
}

function listNames(error: object): unknown[] {
  const names = [getPath(error, 'name'), getPath(error, 'code'), getPath(error, 'type'), getPath(error, 'status')]
  for (let prototype = Object.getPrototypeOf(error); prototype; prototype = Object.getPrototypeOf(prototype)) {
    if (prototype !== Object.prototype) names.push(getPath(prototype, 'constructor', 'name'))
  }
  return names
}

function isStatus(value: unknown): value is number {
  return typeof value === 'number' && Number.isInteger(value) && value >= 100 && value < 600
}

function isName(value: unknown): value is string {
  return typeof value === 'string' && value !== '' && value.length <= maxNameLength && value.isWellFormed()
}

/** Reads a header from a Headers, or from a plain object in any letter case. */
function getHeader(headers: unknown, name: string): unknown {
  if (typeof headers !== 'object' || headers === null) return undefined
  const get = getPath(headers, 'get')
  const value = typeof get === 'function' ? get.call(headers, name) : getPath(headers, findKeyIgnoringCase(headers, name))
  const first = Array.isArray(value) ? value[0] : value
  return typeof first === 'number' ? String(first) : first
}

function findKeyIgnoringCase(object: object, name: string): string {
  return Object.keys(object).find(key => key.toLowerCase() === name) ?? name
}

/** AWS names the error in a header, before an optional colon. */
function findAwsErrorName(headers: unknown): string | undefined {
  const errorType = getHeader(headers, 'x-amzn-errortype')
  return typeof errorType === 'string' ? errorType.split(':')[0] : undefined
}

function formatMessage(thrown: unknown): string | undefined {
  if (typeof thrown !== 'object' || thrown === null) return sanitizeText(String(thrown))
  const parts = [getPath(thrown, 'name'), getPath(thrown, 'message') ?? getPath(thrown, 'error', 'message')]
  return sanitizeText(parts.filter(part => typeof part === 'string' && part !== '').join(': '))
}

export function describeHostError(thrown: unknown): HostError {
  const description: HostError = {}
  try {
    description.message = formatMessage(thrown)
    const chain = listErrorChain(thrown)
    description.status = chain.flatMap(listStatuses).find(isStatus)
    const headers = chain.flatMap(listHeaders)
    const names = [...chain.flatMap(listNames), ...headers.map(findAwsErrorName)]
    description.names = [...new Set(names.filter(isName))].slice(0, maxNames)
    description.retryAfter = headers.map(headerSet => getHeader(headerSet, 'retry-after')).find(isName)
    description.retryAfterMs = headers.map(headerSet => getHeader(headerSet, 'retry-after-ms')).find(isName)
    const shouldRetry = headers.map(headerSet => getHeader(headerSet, 'x-should-retry')).find(isName)
    if (shouldRetry === 'true' || shouldRetry === 'false') description.shouldRetry = shouldRetry === 'true'
  } catch {
    // Host code can throw here, as in a Proxy trap. The fields extracted so far are still sent.
  }
  return description
}
