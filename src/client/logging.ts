import type { Logger } from '../store/opening.ts';

/** Silent by default, and never the cause of a lost verdict if the user's logger throws. */
export function guarded(logger: Logger | undefined): Logger {
  const at = (level: keyof Logger) => (fields: object, message: string) => {
    try {
      logger?.[level](fields, message);
    } catch {
      // There is nowhere left to report it.
    }
  };
  return { debug: at('debug'), info: at('info'), warn: at('warn'), error: at('error') };
}
