// Stands in for a mail provider: takes the password 'right', and prints each mail's recipient and subject.
import { text } from 'node:stream/consumers';
import { SMTPServer } from 'smtp-server';

const mailbox = new SMTPServer({
  disabledCommands: ['STARTTLS'],
  disableReverseLookup: true,
  onAuth: ({ username, password }, _, done) =>
    password === 'right' ? done(null, { user: username }) : done(new Error('Wrong password')),
  async onData(stream, { envelope }, done) {
    const [subject] = /^Subject: .*/m.exec(await text(stream)) ?? ['No subject'];
    console.log(`To: ${envelope.rcptTo.map(({ address }) => address)}, ${subject}`);
    done();
  },
});

mailbox.on('error', (error) => console.error(error.message));
mailbox.listen(process.env.SMTP_PORT ?? 1025, '127.0.0.1', () => {
  console.log(`The mailbox is at smtp://127.0.0.1:${mailbox.server.address().port}`);
});
