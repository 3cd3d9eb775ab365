// The build puts uPlot's own module beside the page, under this name.
export { default } from 'uplot';
