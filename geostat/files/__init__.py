"""Files of predictions, as the command line and the report read and write them. Not public.

``opening`` finds a file's ``source`` (``text`` or ``binary``) and wraps it in a ``table``. ``columns``
chooses what to read, and ``samples`` checks it. ``applying`` streams a table through a map into ``writing``.
"""
