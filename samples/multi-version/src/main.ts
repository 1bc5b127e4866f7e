import { createOperator } from './operator.ts';

export default createOperator();
