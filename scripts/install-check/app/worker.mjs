export default ({ value }, { publish }) => publish('doubled', new Map([['result', 2 * value.get('input')]]));
