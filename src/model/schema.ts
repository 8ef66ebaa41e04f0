import type { StandardSchemaV1 } from '@standard-schema/spec';
import { z } from 'zod';

export type Schema<Input = unknown, Output = Input> = StandardSchemaV1<Input, Output>;

export const schemaOption = z.custom<Schema>(
  (value) => typeof Object(value)['~standard']?.validate === 'function',
  'must be a Standard Schema, such as one from Zod, Valibot or ArkType',
);

/** The first few issues, each with its path. */
export function describeIssues(issues: readonly StandardSchemaV1.Issue[], subject: string): string {
  const lines = issues.slice(0, 3).map(({ path = [], message }) => {
    const keys = path.map((step) => String(typeof step === 'object' ? step.key : step));
    return `${[subject, ...keys].join('.')}: ${message}`;
  });
  return `${lines.join('; ')}${issues.length > 3 ? `; and ${issues.length - 3} more` : ''}`;
}
