import { render } from 'preact';
import { App } from './app.tsx';
import './styles/theme.css';
import './styles/layout.css';
import './styles/controls.css';
import './styles/data.css';
import './styles/table.css';
import './styles/failures.css';
import './styles/chart.css';

render(<App />, document.body.appendChild(document.createElement('div')));
