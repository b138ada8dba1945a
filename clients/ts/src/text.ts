/// <reference lib="es2024.string" />
// A host's text can be oversized or contain a lone surrogate, and the sidecar rejects the entire message in either case.

/** A character can take six bytes in JSON. At this length, all text fields of a reply fit in one message of 8 MiB. */
const maxTextLength = 128 * 1024
const maxFingerprintBytes = 1024 * 1024
const maxLabelBytes = 512

/** Returns `text` well-formed and truncated to fit a message, or undefined for a non-string. The sidecar may truncate it further. */
export function sanitizeText(text: unknown): string | undefined {
  if (typeof text !== 'string') return undefined
  if (text.length <= maxTextLength) return text.toWellFormed()
  return `${text.slice(0, maxTextLength / 2)}\n[…]\n${text.slice(-maxTextLength / 2)}`.toWellFormed()
}

/** Returns a charge's source, model or price variant, truncated so that the charge is not rejected, or undefined for a non-string. */
export function sanitizeLabel(label: unknown): string | undefined {
  if (typeof label !== 'string') return undefined
  const { read } = new TextEncoder().encodeInto(label, new Uint8Array(maxLabelBytes))
  return label.slice(0, read).toWellFormed()
}

/** Hashes a fingerprint that is too long to send. With truncation, two that differ only in the middle would collide. */
export async function sanitizeFingerprint(fingerprint: string): Promise<string> {
  const bytes = new TextEncoder().encode(JSON.stringify(fingerprint))
  if (bytes.length <= maxFingerprintBytes) return fingerprint.toWellFormed()
  return hashBytes(bytes)
}

export async function hashBytes(bytes: Uint8Array<ArrayBuffer>): Promise<string> {
  return new Uint32Array(await crypto.subtle.digest('SHA-256', bytes)).join('-')
}
