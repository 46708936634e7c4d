// A page opened from file:// can start only a classic worker, and Pyodide refuses to run in one.
// It tells by this function, which a bundled Pyodide never needs.
Object.assign(self, { importScripts: undefined });
