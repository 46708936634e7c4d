// The listing pages. All that they show is the host's word; a permalink does the checking.
import { carryTrust } from "./address.js";
import { Filters } from "./listing/filters.js";
import { lookUp } from "./listing/lookup.js";

carryTrust();
const [box, filters] = ["lookup", "filters"].map((id) => document.getElementById(id));
if (box) lookUp(box);
if (filters) new Filters(filters);
