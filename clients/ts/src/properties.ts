/** Reads nested properties of any value. It returns undefined if one is missing, or if its getter throws. */
export function getPath(value: unknown, ...path: string[]): unknown {
  try {
    return path.reduce((parent, key) => (parent as Record<string, unknown> | undefined)?.[key], value)
  } catch {
    return undefined
  }
}
