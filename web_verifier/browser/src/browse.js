// The listing pages. All that they show is the host's word; a permalink does the checking.
import { carryTrust } from "./address.js";
import { filters } from "./listing/filters.js";
import { lookUp } from "./listing/lookup.js";

carryTrust();
for (const [id, start] of Object.entries({ lookup: lookUp, filters })) {
  const place = document.getElementById(id);
  if (place) start(place);
}
