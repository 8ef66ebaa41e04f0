import { expect, test } from 'vitest';
import { concealed } from './concealed.ts';

test.each([
  ['as it is', 'AbC/dEf+123=', 'AbC/dEf+123='],
  ['in JSON', 'say "this"', String.raw`say \"this\"`],
  [`in PHP's JSON`, 'AbC/dEf+123=', String.raw`AbC\/dEf+123=`],
  [`in .NET's JSON`, 'AbC/dEf+123=', String.raw`AbC/dEf\u002B123=`],
  ['in a URL', 'AbC/dEf+123=', 'AbC%2FdEf%2B123%3D'],
  ['trimmed', 'padded-secret ', 'padded-secret'],
  ['without its scheme', 'Bearer hunter2', 'hunter2'],
  ['without its prefix', 'whsec_abcdefgh', 'abcdefgh'],
  ['as the login that it encodes', `Basic ${btoa('ada:hunter2')}`, 'ada:hunter2'],
  ['as the password in that login', `Basic ${btoa('ada:hunter2')}`, 'hunter2'],
])('a secret is hidden %s', (_, secret, echoed) => {
  expect(concealed(`Got <${echoed}> from you`, [secret])).toBe('Got <[hidden]> from you');
});
