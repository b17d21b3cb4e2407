"""Every size, in bytes, by which work is cut up or held in memory.

Read them as ``limits.TASK``, so that a test or a study can change one in a single place.
"""

KB, MB, GB = 2**10, 2**20, 2**30

# What a kernel is given at once, which should stay in the processor's cache.
TILE = 2 * MB
# Kernels on lanes keep their own working set small, so larger tiles only save calls.
LANE_TILE = 8 * MB
# A piece that is worth one call: a batch of fields, a read through a library, a compressed chunk.
BATCH = 4 * MB
# Disks are slow to serve shorter stretches.
STRETCH = 16 * KB

# Scheduling a chunk this small costs more than working on it.
TINY_CHUNK = 64 * KB
# A chunk of which many are in flight at once, as in regridding or a change of chunks.
SMALL_CHUNK = 32 * MB
# A chunk that is read from files.
CHUNK = 48 * MB
# The most that a step may gather into one chunk.
LARGE_CHUNK = 64 * MB
# All that one task holds, with its results. A worker of 1 GB has room for two.
TASK = 256 * MB

# A smaller result in memory is computed at once, even if it may never be read.
DEFERRED = MB
# Data up to this size may simply be loaded, or kept in memory until a later step needs them.
HELD = 256 * MB
# The most that is loaded for a report, or read as text.
LOADED = 2 * GB
# A larger result in memory is refused, where it could be had lazily.
RESULT = 8 * GB
