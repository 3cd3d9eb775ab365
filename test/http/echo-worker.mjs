export default ({ value }, { publish }) => void publish('echo', value);
