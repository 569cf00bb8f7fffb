// Internal. The child process of a site. It alone parses programs and reads the data, under the
// site's limit on memory. It has no link to the coordinator, and does not read the site's key.
#pragma once

namespace hansa::sites {

/// Does the tasks that come over standard input, until it is closed or one is refused.
void be_runner();

}  // namespace hansa::sites
