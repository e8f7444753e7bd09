-- notes.sqlite as version 0.1 wrote it: a note in the CMS view, a ticket on a link, and one announcement.
CREATE TABLE announced (target TEXT, subject TEXT, state TEXT, PRIMARY KEY (target, subject));
INSERT INTO "announced" VALUES('shift','site ALDER','{"name":"ALDER","is_open":true,"differs_since":null}');
CREATE TABLE notes (
        id INTEGER PRIMARY KEY, subject TEXT, during TEXT, ticket TEXT, note TEXT, author TEXT, written TEXT
    );
INSERT INTO "notes" VALUES(1,'site T2_XX_Alder','2026-06-15T09:10:00Z','https://tickets.example/1','Pool restarted',NULL,'2026-06-15T09:10:00Z');
INSERT INTO "notes" VALUES(2,'link b.example c.example','2026-06-15T10:30:00Z','https://tickets.example/2','',NULL,'2026-06-15T10:30:00Z');
