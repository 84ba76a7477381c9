BEGIN TRANSACTION;
CREATE TABLE "auth_group" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "name" varchar(150) NOT NULL UNIQUE);
INSERT INTO "auth_group" VALUES(1,'admins');
CREATE TABLE "auth_group_permissions" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "group_id" integer NOT NULL REFERENCES "auth_group" ("id") DEFERRABLE INITIALLY DEFERRED, "permission_id" integer NOT NULL REFERENCES "auth_permission" ("id") DEFERRABLE INITIALLY DEFERRED);
INSERT INTO "auth_group_permissions" VALUES(1,1,92);
INSERT INTO "auth_group_permissions" VALUES(2,1,22);
INSERT INTO "auth_group_permissions" VALUES(3,1,23);
CREATE TABLE "auth_permission" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "content_type_id" integer NOT NULL REFERENCES "django_content_type" ("id") DEFERRABLE INITIALLY DEFERRED, "codename" varchar(100) NOT NULL, "name" varchar(255) NOT NULL);
INSERT INTO "auth_permission" VALUES(1,1,'add_schedule','Can add schedule');
INSERT INTO "auth_permission" VALUES(2,1,'change_schedule','Can change schedule');
INSERT INTO "auth_permission" VALUES(3,1,'delete_schedule','Can delete schedule');
INSERT INTO "auth_permission" VALUES(4,1,'view_schedule','Can view schedule');
INSERT INTO "auth_permission" VALUES(5,2,'add_snapshot','Can add snapshot');
INSERT INTO "auth_permission" VALUES(6,2,'change_snapshot','Can change snapshot');
INSERT INTO "auth_permission" VALUES(7,2,'delete_snapshot','Can delete snapshot');
INSERT INTO "auth_permission" VALUES(8,2,'view_snapshot','Can view snapshot');
INSERT INTO "auth_permission" VALUES(9,3,'add_token','Can add token');
INSERT INTO "auth_permission" VALUES(10,3,'change_token','Can change token');
INSERT INTO "auth_permission" VALUES(11,3,'delete_token','Can delete token');
INSERT INTO "auth_permission" VALUES(12,3,'view_token','Can view token');
INSERT INTO "auth_permission" VALUES(13,4,'add_worker','Can add worker');
INSERT INTO "auth_permission" VALUES(14,4,'change_worker','Can change worker');
INSERT INTO "auth_permission" VALUES(15,4,'delete_worker','Can delete worker');
INSERT INTO "auth_permission" VALUES(16,4,'view_worker','Can view worker');
INSERT INTO "auth_permission" VALUES(17,5,'add_alert','Can add alert');
INSERT INTO "auth_permission" VALUES(18,5,'change_alert','Can change alert');
INSERT INTO "auth_permission" VALUES(19,5,'delete_alert','Can delete alert');
INSERT INTO "auth_permission" VALUES(20,5,'view_alert','Can view alert');
INSERT INTO "auth_permission" VALUES(21,6,'view_dashboard','Can see runs, nights and the ledger');
INSERT INTO "auth_permission" VALUES(22,6,'operate','Can start, resume, pause and cancel runs');
INSERT INTO "auth_permission" VALUES(23,6,'mend','Can correct a stopped run''s input, and redo its steps');
INSERT INTO "auth_permission" VALUES(24,7,'add_setaside','Can add set aside');
INSERT INTO "auth_permission" VALUES(25,7,'change_setaside','Can change set aside');
INSERT INTO "auth_permission" VALUES(26,7,'delete_setaside','Can delete set aside');
INSERT INTO "auth_permission" VALUES(27,7,'view_setaside','Can view set aside');
INSERT INTO "auth_permission" VALUES(28,8,'add_snapshotchunk','Can add snapshot chunk');
INSERT INTO "auth_permission" VALUES(29,8,'change_snapshotchunk','Can change snapshot chunk');
INSERT INTO "auth_permission" VALUES(30,8,'delete_snapshotchunk','Can delete snapshot chunk');
INSERT INTO "auth_permission" VALUES(31,8,'view_snapshotchunk','Can view snapshot chunk');
INSERT INTO "auth_permission" VALUES(32,9,'add_step','Can add step');
INSERT INTO "auth_permission" VALUES(33,9,'change_step','Can change step');
INSERT INTO "auth_permission" VALUES(34,9,'delete_step','Can delete step');
INSERT INTO "auth_permission" VALUES(35,9,'view_step','Can view step');
INSERT INTO "auth_permission" VALUES(36,10,'add_shardoutput','Can add shard output');
INSERT INTO "auth_permission" VALUES(37,10,'change_shardoutput','Can change shard output');
INSERT INTO "auth_permission" VALUES(38,10,'delete_shardoutput','Can delete shard output');
INSERT INTO "auth_permission" VALUES(39,10,'view_shardoutput','Can view shard output');
INSERT INTO "auth_permission" VALUES(40,11,'add_rejection','Can add rejection');
INSERT INTO "auth_permission" VALUES(41,11,'change_rejection','Can change rejection');
INSERT INTO "auth_permission" VALUES(42,11,'delete_rejection','Can delete rejection');
INSERT INTO "auth_permission" VALUES(43,11,'view_rejection','Can view rejection');
INSERT INTO "auth_permission" VALUES(44,12,'add_checkpoint','Can add checkpoint');
INSERT INTO "auth_permission" VALUES(45,12,'change_checkpoint','Can change checkpoint');
INSERT INTO "auth_permission" VALUES(46,12,'delete_checkpoint','Can delete checkpoint');
INSERT INTO "auth_permission" VALUES(47,12,'view_checkpoint','Can view checkpoint');
INSERT INTO "auth_permission" VALUES(48,13,'add_event','Can add event');
INSERT INTO "auth_permission" VALUES(49,13,'change_event','Can change event');
INSERT INTO "auth_permission" VALUES(50,13,'delete_event','Can delete event');
INSERT INTO "auth_permission" VALUES(51,13,'view_event','Can view event');
INSERT INTO "auth_permission" VALUES(52,14,'add_night','Can add night');
INSERT INTO "auth_permission" VALUES(53,14,'change_night','Can change night');
INSERT INTO "auth_permission" VALUES(54,14,'delete_night','Can delete night');
INSERT INTO "auth_permission" VALUES(55,14,'view_night','Can view night');
INSERT INTO "auth_permission" VALUES(56,15,'add_attemptrecord','Can add attempt record');
INSERT INTO "auth_permission" VALUES(57,15,'change_attemptrecord','Can change attempt record');
INSERT INTO "auth_permission" VALUES(58,15,'delete_attemptrecord','Can delete attempt record');
INSERT INTO "auth_permission" VALUES(59,15,'view_attemptrecord','Can view attempt record');
INSERT INTO "auth_permission" VALUES(60,16,'add_bulkresume','Can add bulk resume');
INSERT INTO "auth_permission" VALUES(61,16,'change_bulkresume','Can change bulk resume');
INSERT INTO "auth_permission" VALUES(62,16,'delete_bulkresume','Can delete bulk resume');
INSERT INTO "auth_permission" VALUES(63,16,'view_bulkresume','Can view bulk resume');
INSERT INTO "auth_permission" VALUES(64,19,'add_wait','Can add wait');
INSERT INTO "auth_permission" VALUES(65,19,'change_wait','Can change wait');
INSERT INTO "auth_permission" VALUES(66,19,'delete_wait','Can delete wait');
INSERT INTO "auth_permission" VALUES(67,19,'view_wait','Can view wait');
INSERT INTO "auth_permission" VALUES(68,21,'add_rate','Can add rate');
INSERT INTO "auth_permission" VALUES(69,21,'change_rate','Can change rate');
INSERT INTO "auth_permission" VALUES(70,21,'delete_rate','Can delete rate');
INSERT INTO "auth_permission" VALUES(71,21,'view_rate','Can view rate');
INSERT INTO "auth_permission" VALUES(72,22,'add_deferral','Can add deferral');
INSERT INTO "auth_permission" VALUES(73,22,'change_deferral','Can change deferral');
INSERT INTO "auth_permission" VALUES(74,22,'delete_deferral','Can delete deferral');
INSERT INTO "auth_permission" VALUES(75,22,'view_deferral','Can view deferral');
INSERT INTO "auth_permission" VALUES(76,23,'add_place','Can add place');
INSERT INTO "auth_permission" VALUES(77,23,'change_place','Can change place');
INSERT INTO "auth_permission" VALUES(78,23,'delete_place','Can delete place');
INSERT INTO "auth_permission" VALUES(79,23,'view_place','Can view place');
INSERT INTO "auth_permission" VALUES(80,26,'add_backfillnight','Can add backfill night');
INSERT INTO "auth_permission" VALUES(81,26,'change_backfillnight','Can change backfill night');
INSERT INTO "auth_permission" VALUES(82,26,'delete_backfillnight','Can delete backfill night');
INSERT INTO "auth_permission" VALUES(83,26,'view_backfillnight','Can view backfill night');
INSERT INTO "auth_permission" VALUES(84,29,'add_hold','Can add hold');
INSERT INTO "auth_permission" VALUES(85,29,'change_hold','Can change hold');
INSERT INTO "auth_permission" VALUES(86,29,'delete_hold','Can delete hold');
INSERT INTO "auth_permission" VALUES(87,29,'view_hold','Can view hold');
INSERT INTO "auth_permission" VALUES(88,30,'add_installation','Can add installation');
INSERT INTO "auth_permission" VALUES(89,30,'change_installation','Can change installation');
INSERT INTO "auth_permission" VALUES(90,30,'delete_installation','Can delete installation');
INSERT INTO "auth_permission" VALUES(91,30,'view_installation','Can view installation');
INSERT INTO "auth_permission" VALUES(92,31,'amend_entry','Can amend and undo ledger entries');
INSERT INTO "auth_permission" VALUES(93,32,'add_amendment','Can add amendment');
INSERT INTO "auth_permission" VALUES(94,32,'change_amendment','Can change amendment');
INSERT INTO "auth_permission" VALUES(95,32,'delete_amendment','Can delete amendment');
INSERT INTO "auth_permission" VALUES(96,32,'view_amendment','Can view amendment');
INSERT INTO "auth_permission" VALUES(97,33,'add_finding','Can add finding');
INSERT INTO "auth_permission" VALUES(98,33,'change_finding','Can change finding');
INSERT INTO "auth_permission" VALUES(99,33,'delete_finding','Can delete finding');
INSERT INTO "auth_permission" VALUES(100,33,'view_finding','Can view finding');
INSERT INTO "auth_permission" VALUES(101,34,'add_send','Can add send');
INSERT INTO "auth_permission" VALUES(102,34,'change_send','Can change send');
INSERT INTO "auth_permission" VALUES(103,34,'delete_send','Can delete send');
INSERT INTO "auth_permission" VALUES(104,34,'view_send','Can view send');
INSERT INTO "auth_permission" VALUES(105,35,'add_auditevent','Can add audit event');
INSERT INTO "auth_permission" VALUES(106,35,'change_auditevent','Can change audit event');
INSERT INTO "auth_permission" VALUES(107,35,'delete_auditevent','Can delete audit event');
INSERT INTO "auth_permission" VALUES(108,35,'view_auditevent','Can view audit event');
INSERT INTO "auth_permission" VALUES(109,38,'add_permission','Can add permission');
INSERT INTO "auth_permission" VALUES(110,38,'change_permission','Can change permission');
INSERT INTO "auth_permission" VALUES(111,38,'delete_permission','Can delete permission');
INSERT INTO "auth_permission" VALUES(112,38,'view_permission','Can view permission');
INSERT INTO "auth_permission" VALUES(113,39,'add_group','Can add group');
INSERT INTO "auth_permission" VALUES(114,39,'change_group','Can change group');
INSERT INTO "auth_permission" VALUES(115,39,'delete_group','Can delete group');
INSERT INTO "auth_permission" VALUES(116,39,'view_group','Can view group');
INSERT INTO "auth_permission" VALUES(117,40,'add_user','Can add user');
INSERT INTO "auth_permission" VALUES(118,40,'change_user','Can change user');
INSERT INTO "auth_permission" VALUES(119,40,'delete_user','Can delete user');
INSERT INTO "auth_permission" VALUES(120,40,'view_user','Can view user');
INSERT INTO "auth_permission" VALUES(121,41,'add_contenttype','Can add content type');
INSERT INTO "auth_permission" VALUES(122,41,'change_contenttype','Can change content type');
INSERT INTO "auth_permission" VALUES(123,41,'delete_contenttype','Can delete content type');
INSERT INTO "auth_permission" VALUES(124,41,'view_contenttype','Can view content type');
INSERT INTO "auth_permission" VALUES(125,42,'add_session','Can add session');
INSERT INTO "auth_permission" VALUES(126,42,'change_session','Can change session');
INSERT INTO "auth_permission" VALUES(127,42,'delete_session','Can delete session');
INSERT INTO "auth_permission" VALUES(128,42,'view_session','Can view session');
INSERT INTO "auth_permission" VALUES(129,43,'add_accessattempt','Can add access attempt');
INSERT INTO "auth_permission" VALUES(130,43,'change_accessattempt','Can change access attempt');
INSERT INTO "auth_permission" VALUES(131,43,'delete_accessattempt','Can delete access attempt');
INSERT INTO "auth_permission" VALUES(132,43,'view_accessattempt','Can view access attempt');
INSERT INTO "auth_permission" VALUES(133,44,'add_accesslog','Can add access log');
INSERT INTO "auth_permission" VALUES(134,44,'change_accesslog','Can change access log');
INSERT INTO "auth_permission" VALUES(135,44,'delete_accesslog','Can delete access log');
INSERT INTO "auth_permission" VALUES(136,44,'view_accesslog','Can view access log');
INSERT INTO "auth_permission" VALUES(137,45,'add_accessfailurelog','Can add access failure');
INSERT INTO "auth_permission" VALUES(138,45,'change_accessfailurelog','Can change access failure');
INSERT INTO "auth_permission" VALUES(139,45,'delete_accessfailurelog','Can delete access failure');
INSERT INTO "auth_permission" VALUES(140,45,'view_accessfailurelog','Can view access failure');
INSERT INTO "auth_permission" VALUES(141,46,'add_accessattemptexpiration','Can add access attempt expiration');
INSERT INTO "auth_permission" VALUES(142,46,'change_accessattemptexpiration','Can change access attempt expiration');
INSERT INTO "auth_permission" VALUES(143,46,'delete_accessattemptexpiration','Can delete access attempt expiration');
INSERT INTO "auth_permission" VALUES(144,46,'view_accessattemptexpiration','Can view access attempt expiration');
INSERT INTO "auth_permission" VALUES(145,47,'add_schedule','Can add Scheduled task');
INSERT INTO "auth_permission" VALUES(146,47,'change_schedule','Can change Scheduled task');
INSERT INTO "auth_permission" VALUES(147,47,'delete_schedule','Can delete Scheduled task');
INSERT INTO "auth_permission" VALUES(148,47,'view_schedule','Can view Scheduled task');
INSERT INTO "auth_permission" VALUES(149,48,'add_task','Can add Task');
INSERT INTO "auth_permission" VALUES(150,48,'change_task','Can change Task');
INSERT INTO "auth_permission" VALUES(151,48,'delete_task','Can delete Task');
INSERT INTO "auth_permission" VALUES(152,48,'view_task','Can view Task');
INSERT INTO "auth_permission" VALUES(153,49,'add_failure','Can add Failed task');
INSERT INTO "auth_permission" VALUES(154,49,'change_failure','Can change Failed task');
INSERT INTO "auth_permission" VALUES(155,49,'delete_failure','Can delete Failed task');
INSERT INTO "auth_permission" VALUES(156,49,'view_failure','Can view Failed task');
INSERT INTO "auth_permission" VALUES(157,50,'add_success','Can add Successful task');
INSERT INTO "auth_permission" VALUES(158,50,'change_success','Can change Successful task');
INSERT INTO "auth_permission" VALUES(159,50,'delete_success','Can delete Successful task');
INSERT INTO "auth_permission" VALUES(160,50,'view_success','Can view Successful task');
INSERT INTO "auth_permission" VALUES(161,51,'add_ormq','Can add Queued task');
INSERT INTO "auth_permission" VALUES(162,51,'change_ormq','Can change Queued task');
INSERT INTO "auth_permission" VALUES(163,51,'delete_ormq','Can delete Queued task');
INSERT INTO "auth_permission" VALUES(164,51,'view_ormq','Can view Queued task');
CREATE TABLE "auth_user" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "password" varchar(128) NOT NULL, "last_login" datetime NULL, "is_superuser" bool NOT NULL, "username" varchar(150) NOT NULL UNIQUE, "last_name" varchar(150) NOT NULL, "email" varchar(254) NOT NULL, "is_staff" bool NOT NULL, "is_active" bool NOT NULL, "date_joined" datetime NOT NULL, "first_name" varchar(150) NOT NULL);
INSERT INTO "auth_user" VALUES(1,'!kprkOKmNkaUYcB10uUZQlnQQdhWqBV1v1AW1q1hv',NULL,0,'ada','','',0,1,'2026-12-30 02:29:59.074940','');
CREATE TABLE "auth_user_groups" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "user_id" integer NOT NULL REFERENCES "auth_user" ("id") DEFERRABLE INITIALLY DEFERRED, "group_id" integer NOT NULL REFERENCES "auth_group" ("id") DEFERRABLE INITIALLY DEFERRED);
INSERT INTO "auth_user_groups" VALUES(1,1,1);
CREATE TABLE "auth_user_user_permissions" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "user_id" integer NOT NULL REFERENCES "auth_user" ("id") DEFERRABLE INITIALLY DEFERRED, "permission_id" integer NOT NULL REFERENCES "auth_permission" ("id") DEFERRABLE INITIALLY DEFERRED);
CREATE TABLE "axes_accessattempt" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "user_agent" varchar(255) NOT NULL, "ip_address" char(39) NULL, "username" varchar(255) NULL, "http_accept" varchar(1025) NOT NULL, "path_info" varchar(255) NOT NULL, "attempt_time" datetime NOT NULL, "get_data" text NOT NULL, "post_data" text NOT NULL, "failures_since_start" integer unsigned NOT NULL CHECK ("failures_since_start" >= 0));
CREATE TABLE "axes_accessattemptexpiration" ("access_attempt_id" integer NOT NULL PRIMARY KEY REFERENCES "axes_accessattempt" ("id") DEFERRABLE INITIALLY DEFERRED, "expires_at" datetime NOT NULL);
CREATE TABLE "axes_accessfailurelog" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "user_agent" varchar(255) NOT NULL, "ip_address" char(39) NULL, "username" varchar(255) NULL, "http_accept" varchar(1025) NOT NULL, "path_info" varchar(255) NOT NULL, "attempt_time" datetime NOT NULL, "locked_out" bool NOT NULL);
CREATE TABLE "axes_accesslog" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "user_agent" varchar(255) NOT NULL, "ip_address" char(39) NULL, "username" varchar(255) NULL, "http_accept" varchar(1025) NOT NULL, "path_info" varchar(255) NOT NULL, "attempt_time" datetime NOT NULL, "logout_time" datetime NULL, "session_hash" varchar(64) NOT NULL);
CREATE TABLE "django_content_type" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "app_label" varchar(100) NOT NULL, "model" varchar(100) NOT NULL);
INSERT INTO "django_content_type" VALUES(1,'runs','schedule');
INSERT INTO "django_content_type" VALUES(2,'runs','snapshot');
INSERT INTO "django_content_type" VALUES(3,'runs','token');
INSERT INTO "django_content_type" VALUES(4,'runs','worker');
INSERT INTO "django_content_type" VALUES(5,'runs','alert');
INSERT INTO "django_content_type" VALUES(6,'runs','run');
INSERT INTO "django_content_type" VALUES(7,'runs','setaside');
INSERT INTO "django_content_type" VALUES(8,'runs','snapshotchunk');
INSERT INTO "django_content_type" VALUES(9,'runs','step');
INSERT INTO "django_content_type" VALUES(10,'runs','shardoutput');
INSERT INTO "django_content_type" VALUES(11,'runs','rejection');
INSERT INTO "django_content_type" VALUES(12,'runs','checkpoint');
INSERT INTO "django_content_type" VALUES(13,'runs','event');
INSERT INTO "django_content_type" VALUES(14,'runs','night');
INSERT INTO "django_content_type" VALUES(15,'runs','attemptrecord');
INSERT INTO "django_content_type" VALUES(16,'runs','bulkresume');
INSERT INTO "django_content_type" VALUES(17,'runs','child');
INSERT INTO "django_content_type" VALUES(18,'runs','signal');
INSERT INTO "django_content_type" VALUES(19,'runs','wait');
INSERT INTO "django_content_type" VALUES(20,'runs','question');
INSERT INTO "django_content_type" VALUES(21,'runs','rate');
INSERT INTO "django_content_type" VALUES(22,'runs','deferral');
INSERT INTO "django_content_type" VALUES(23,'runs','place');
INSERT INTO "django_content_type" VALUES(24,'runs','incident');
INSERT INTO "django_content_type" VALUES(25,'runs','range');
INSERT INTO "django_content_type" VALUES(26,'runs','backfillnight');
INSERT INTO "django_content_type" VALUES(27,'runs','mending');
INSERT INTO "django_content_type" VALUES(28,'runs','try');
INSERT INTO "django_content_type" VALUES(29,'ledger','hold');
INSERT INTO "django_content_type" VALUES(30,'ledger','installation');
INSERT INTO "django_content_type" VALUES(31,'ledger','entry');
INSERT INTO "django_content_type" VALUES(32,'ledger','amendment');
INSERT INTO "django_content_type" VALUES(33,'ledger','finding');
INSERT INTO "django_content_type" VALUES(34,'ledger','send');
INSERT INTO "django_content_type" VALUES(35,'ledger','auditevent');
INSERT INTO "django_content_type" VALUES(36,'ledger','submission');
INSERT INTO "django_content_type" VALUES(37,'ledger','movement');
INSERT INTO "django_content_type" VALUES(38,'auth','permission');
INSERT INTO "django_content_type" VALUES(39,'auth','group');
INSERT INTO "django_content_type" VALUES(40,'auth','user');
INSERT INTO "django_content_type" VALUES(41,'contenttypes','contenttype');
INSERT INTO "django_content_type" VALUES(42,'sessions','session');
INSERT INTO "django_content_type" VALUES(43,'axes','accessattempt');
INSERT INTO "django_content_type" VALUES(44,'axes','accesslog');
INSERT INTO "django_content_type" VALUES(45,'axes','accessfailurelog');
INSERT INTO "django_content_type" VALUES(46,'axes','accessattemptexpiration');
INSERT INTO "django_content_type" VALUES(47,'django_q','schedule');
INSERT INTO "django_content_type" VALUES(48,'django_q','task');
INSERT INTO "django_content_type" VALUES(49,'django_q','failure');
INSERT INTO "django_content_type" VALUES(50,'django_q','success');
INSERT INTO "django_content_type" VALUES(51,'django_q','ormq');
CREATE TABLE "django_migrations" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "app" varchar(255) NOT NULL, "name" varchar(255) NOT NULL, "applied" datetime NOT NULL);
INSERT INTO "django_migrations" VALUES(1,'contenttypes','0001_initial','2026-12-30 02:29:49.971983');
INSERT INTO "django_migrations" VALUES(2,'contenttypes','0002_remove_content_type_name','2026-12-30 02:29:50.000339');
INSERT INTO "django_migrations" VALUES(3,'auth','0001_initial','2026-12-30 02:29:50.029737');
INSERT INTO "django_migrations" VALUES(4,'auth','0002_alter_permission_name_max_length','2026-12-30 02:29:50.056458');
INSERT INTO "django_migrations" VALUES(5,'auth','0003_alter_user_email_max_length','2026-12-30 02:29:50.086404');
INSERT INTO "django_migrations" VALUES(6,'auth','0004_alter_user_username_opts','2026-12-30 02:29:50.105360');
INSERT INTO "django_migrations" VALUES(7,'auth','0005_alter_user_last_login_null','2026-12-30 02:29:50.126993');
INSERT INTO "django_migrations" VALUES(8,'auth','0006_require_contenttypes_0002','2026-12-30 02:29:50.134030');
INSERT INTO "django_migrations" VALUES(9,'auth','0007_alter_validators_add_error_messages','2026-12-30 02:29:50.147439');
INSERT INTO "django_migrations" VALUES(10,'auth','0008_alter_user_username_max_length','2026-12-30 02:29:50.170994');
INSERT INTO "django_migrations" VALUES(11,'auth','0009_alter_user_last_name_max_length','2026-12-30 02:29:50.193663');
INSERT INTO "django_migrations" VALUES(12,'auth','0010_alter_group_name_max_length','2026-12-30 02:29:50.206273');
INSERT INTO "django_migrations" VALUES(13,'auth','0011_update_proxy_permissions','2026-12-30 02:29:50.213287');
INSERT INTO "django_migrations" VALUES(14,'auth','0012_alter_user_first_name_max_length','2026-12-30 02:29:50.223427');
INSERT INTO "django_migrations" VALUES(15,'axes','0001_initial','2026-12-30 02:29:50.228366');
INSERT INTO "django_migrations" VALUES(16,'axes','0002_auto_20151217_2044','2026-12-30 02:29:50.274755');
INSERT INTO "django_migrations" VALUES(17,'axes','0003_auto_20160322_0929','2026-12-30 02:29:50.294550');
INSERT INTO "django_migrations" VALUES(18,'axes','0004_auto_20181024_1538','2026-12-30 02:29:50.311190');
INSERT INTO "django_migrations" VALUES(19,'axes','0005_remove_accessattempt_trusted','2026-12-30 02:29:50.324407');
INSERT INTO "django_migrations" VALUES(20,'axes','0006_remove_accesslog_trusted','2026-12-30 02:29:50.330693');
INSERT INTO "django_migrations" VALUES(21,'axes','0007_alter_accessattempt_unique_together','2026-12-30 02:29:50.346469');
INSERT INTO "django_migrations" VALUES(22,'axes','0008_accessfailurelog','2026-12-30 02:29:50.354087');
INSERT INTO "django_migrations" VALUES(23,'axes','0009_add_session_hash','2026-12-30 02:29:50.359898');
INSERT INTO "django_migrations" VALUES(24,'axes','0010_accessattemptexpiration','2026-12-30 02:29:50.367860');
INSERT INTO "django_migrations" VALUES(25,'django_q','0001_initial','2026-12-30 02:29:50.375200');
INSERT INTO "django_migrations" VALUES(26,'django_q','0002_auto_20150630_1624','2026-12-30 02:29:50.394757');
INSERT INTO "django_migrations" VALUES(27,'django_q','0003_auto_20150708_1326','2026-12-30 02:29:50.420075');
INSERT INTO "django_migrations" VALUES(28,'django_q','0004_auto_20150710_1043','2026-12-30 02:29:50.437709');
INSERT INTO "django_migrations" VALUES(29,'django_q','0005_auto_20150718_1506','2026-12-30 02:29:50.447218');
INSERT INTO "django_migrations" VALUES(30,'django_q','0006_auto_20150805_1817','2026-12-30 02:29:50.452517');
INSERT INTO "django_migrations" VALUES(31,'django_q','0007_ormq','2026-12-30 02:29:50.456945');
INSERT INTO "django_migrations" VALUES(32,'django_q','0008_auto_20160224_1026','2026-12-30 02:29:50.461109');
INSERT INTO "django_migrations" VALUES(33,'django_q','0009_auto_20171009_0915','2026-12-30 02:29:50.471622');
INSERT INTO "django_migrations" VALUES(34,'django_q','0010_auto_20200610_0856','2026-12-30 02:29:50.492867');
INSERT INTO "django_migrations" VALUES(35,'django_q','0011_auto_20200628_1055','2026-12-30 02:29:50.499319');
INSERT INTO "django_migrations" VALUES(36,'django_q','0012_auto_20200702_1608','2026-12-30 02:29:50.504417');
INSERT INTO "django_migrations" VALUES(37,'django_q','0013_task_attempt_count','2026-12-30 02:29:50.514069');
INSERT INTO "django_migrations" VALUES(38,'django_q','0014_schedule_cluster','2026-12-30 02:29:50.520099');
INSERT INTO "django_migrations" VALUES(39,'django_q','0015_alter_schedule_schedule_type','2026-12-30 02:29:50.527764');
INSERT INTO "django_migrations" VALUES(40,'django_q','0016_schedule_intended_date_kwarg','2026-12-30 02:29:50.534483');
INSERT INTO "django_migrations" VALUES(41,'django_q','0017_task_cluster_alter','2026-12-30 02:29:50.547834');
INSERT INTO "django_migrations" VALUES(42,'django_q','0018_task_success_index','2026-12-30 02:29:50.552010');
INSERT INTO "django_migrations" VALUES(43,'django_q','0019_alter_task_options_alter_ormq_key_alter_ormq_lock_and_more','2026-12-30 02:29:50.624481');
INSERT INTO "django_migrations" VALUES(44,'ledger','0001_initial','2026-12-30 02:29:50.776386');
INSERT INTO "django_migrations" VALUES(45,'ledger','0002_audit_event','2026-12-30 02:29:50.812076');
INSERT INTO "django_migrations" VALUES(46,'ledger','0003_movements','2026-12-30 02:29:50.979332');
INSERT INTO "django_migrations" VALUES(47,'ledger','0004_movements_of_old_entries','2026-12-30 02:29:51.013506');
INSERT INTO "django_migrations" VALUES(48,'ledger','0005_findings_of_runs','2026-12-30 02:29:51.027700');
INSERT INTO "django_migrations" VALUES(49,'ledger','0006_final_refusals_and_remarks','2026-12-30 02:29:51.070902');
INSERT INTO "django_migrations" VALUES(50,'ledger','0007_columns_that_0_1_0_lacks','2026-12-30 02:29:51.130671');
INSERT INTO "django_migrations" VALUES(51,'runs','0001_initial','2026-12-30 02:29:52.135931');
INSERT INTO "django_migrations" VALUES(52,'runs','0002_plainer_names','2026-12-30 02:29:52.594377');
INSERT INTO "django_migrations" VALUES(53,'runs','0003_reasons','2026-12-30 02:29:52.693984');
INSERT INTO "django_migrations" VALUES(54,'runs','0004_reasons_of_old_runs','2026-12-30 02:29:52.756513');
INSERT INTO "django_migrations" VALUES(55,'runs','0005_view_dashboard','2026-12-30 02:29:52.788280');
INSERT INTO "django_migrations" VALUES(56,'runs','0006_encodings','2026-12-30 02:29:53.050195');
INSERT INTO "django_migrations" VALUES(57,'runs','0007_alert_entries','2026-12-30 02:29:53.060956');
INSERT INTO "django_migrations" VALUES(58,'runs','0008_requests_of_steps','2026-12-30 02:29:53.218758');
INSERT INTO "django_migrations" VALUES(59,'runs','0009_what_old_runs_left','2026-12-30 02:29:53.343345');
INSERT INTO "django_migrations" VALUES(60,'runs','0010_threads','2026-12-30 02:29:53.427315');
INSERT INTO "django_migrations" VALUES(61,'runs','0011_notify_when_due','2026-12-30 02:29:53.487366');
INSERT INTO "django_migrations" VALUES(62,'runs','0012_waits','2026-12-30 02:29:54.546826');
INSERT INTO "django_migrations" VALUES(63,'runs','0013_questions','2026-12-30 02:29:54.589222');
INSERT INTO "django_migrations" VALUES(64,'runs','0014_rates','2026-12-30 02:29:54.673612');
INSERT INTO "django_migrations" VALUES(65,'runs','0015_bulk_resume_of_children','2026-12-30 02:29:54.690470');
INSERT INTO "django_migrations" VALUES(66,'runs','0016_incidents','2026-12-30 02:29:54.704097');
INSERT INTO "django_migrations" VALUES(67,'runs','0017_waiting_indexes','2026-12-30 02:29:54.823855');
INSERT INTO "django_migrations" VALUES(68,'runs','0018_ranges','2026-12-30 02:29:54.959127');
INSERT INTO "django_migrations" VALUES(69,'runs','0019_file_choices','2026-12-30 02:29:55.059965');
INSERT INTO "django_migrations" VALUES(70,'runs','0020_schedule_results','2026-12-30 02:29:55.174312');
INSERT INTO "django_migrations" VALUES(71,'runs','0021_mending_and_budgets','2026-12-30 02:29:55.638861');
INSERT INTO "django_migrations" VALUES(72,'runs','0022_tries','2026-12-30 02:29:55.893051');
INSERT INTO "django_migrations" VALUES(73,'runs','0023_pruned_nights','2026-12-30 02:29:55.913080');
INSERT INTO "django_migrations" VALUES(74,'runs','0024_columns_that_0_1_0_lacks','2026-12-30 02:29:56.231876');
INSERT INTO "django_migrations" VALUES(75,'sessions','0001_initial','2026-12-30 02:29:56.248702');
CREATE TABLE "django_q_ormq" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "key" varchar(100) NOT NULL, "payload" text NOT NULL, "lock" datetime NULL);
CREATE TABLE "django_q_schedule" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "func" varchar(256) NOT NULL, "hook" varchar(256) NULL, "args" text NULL, "kwargs" text NULL, "repeats" integer NOT NULL, "next_run" datetime NULL, "task" varchar(100) NULL, "name" varchar(100) NULL, "minutes" smallint unsigned NULL CHECK ("minutes" >= 0), "cron" varchar(100) NULL, "cluster" varchar(100) NULL, "schedule_type" varchar(2) NOT NULL, "intended_date_kwarg" varchar(100) NULL);
CREATE TABLE "django_q_task" ("name" varchar(100) NOT NULL, "func" varchar(256) NOT NULL, "hook" varchar(256) NULL, "args" text NULL, "kwargs" text NULL, "result" text NULL, "started" datetime NOT NULL, "stopped" datetime NOT NULL, "success" bool NOT NULL, "id" varchar(32) NOT NULL PRIMARY KEY, "group" varchar(100) NULL, "attempt_count" integer NOT NULL, "cluster" varchar(100) NULL);
CREATE TABLE "django_session" ("session_key" varchar(40) NOT NULL PRIMARY KEY, "session_data" text NOT NULL, "expire_date" datetime NOT NULL);
CREATE TABLE "ledger_amendment" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "kind" varchar(15) NOT NULL, "by" varchar(200) NOT NULL, "reason" text NOT NULL, "override" bool NOT NULL, "before" text NOT NULL CHECK ((JSON_VALID("before") OR "before" IS NULL)), "after" text NOT NULL CHECK ((JSON_VALID("after") OR "after" IS NULL)), "at" datetime NOT NULL, "entry_id" bigint NOT NULL REFERENCES "ledger_entry" ("id") DEFERRABLE INITIALLY DEFERRED, "about" text DEFAULT '' NOT NULL);
INSERT INTO "ledger_amendment" VALUES(1,'undo','ada','Returned',0,'{"state": "confirmed", "confirmation_id": "id-4", "key": "3becd5ce-4c96-53aa-b36c-be95553eb276", "provider": "stored", "accepted_json": "", "contradicted": false, "kept": false}','{"state": "reversing", "confirmation_id": "id-4", "key": "3becd5ce-4c96-53aa-b36c-be95553eb276", "provider": "stored", "accepted_json": "", "contradicted": false, "kept": false, "amount": "$84.20"}','2026-12-30 02:29:58.862692',4,'');
INSERT INTO "ledger_amendment" VALUES(2,'entered','ada','Paid in cash',0,'{"state": "unsent", "confirmation_id": "", "key": "336282c1-5909-50bd-b933-6829e7cf63e6", "provider": "", "accepted_json": "*", "contradicted": false, "kept": false}','{"state": "confirmed", "confirmation_id": "till-7", "key": "336282c1-5909-50bd-b933-6829e7cf63e6", "provider": "", "accepted_json": "*", "contradicted": false, "kept": false, "amount": ""}','2026-12-30 02:29:58.985654',16,'');
INSERT INTO "ledger_amendment" VALUES(3,'undo','ada','Returned',0,'{"state": "confirmed", "confirmation_id": "id-7", "key": "95ccb191-9963-5e4c-857b-214d00e6790f", "provider": "stored", "accepted_json": "", "contradicted": false, "kept": false}','{"state": "reversing", "confirmation_id": "id-7", "key": "95ccb191-9963-5e4c-857b-214d00e6790f", "provider": "stored", "accepted_json": "", "contradicted": false, "kept": false, "amount": "$84.20"}','2026-12-30 02:29:59.049721',7,'');
CREATE TABLE "ledger_deed" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "by" varchar(200) NOT NULL, "what" text NOT NULL, "path_v2" text NOT NULL, "at" datetime NOT NULL);
INSERT INTO "ledger_deed" VALUES(1,'ada','Cancelled: Order cancelled','/runs/01a2c4c8-69d0-7695-995d-5b91359a425f/','2026-12-30 02:29:58.847727');
INSERT INTO "ledger_deed" VALUES(2,'ada','Refund it: the payment for reversed, $84.20. Returned','/ledger/4/','2026-12-30 02:29:58.907904');
INSERT INTO "ledger_deed" VALUES(3,'ada','Done outside: the payment for outside. Paid in cash','/ledger/16/','2026-12-30 02:29:58.992378');
INSERT INTO "ledger_deed" VALUES(4,'ada','Refund it: the payment for reversing, $84.20. Returned','/ledger/7/','2026-12-30 02:29:59.055979');
INSERT INTO "ledger_deed" VALUES(5,'ada','Made ada an admin','','2026-12-30 02:29:59.084572');
INSERT INTO "ledger_deed" VALUES(6,'ada','Made the token shop (read; for every agent)','','2026-12-30 02:29:59.093355');
INSERT INTO "ledger_deed" VALUES(7,'ada','Paused: Enrichment of in.csv','/runs/01a2c4c8-6cd6-7b24-b220-67c01f820b74/','2026-12-30 02:29:59.166248');
CREATE TABLE "ledger_entry" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "action" varchar(80) NOT NULL, "subject" varchar(255) NOT NULL, "provider" varchar(255) NOT NULL, "state" varchar(10) NOT NULL, "version" integer unsigned NOT NULL CHECK ("version" >= 0), "request_json" text NOT NULL, "proposed_json" text NOT NULL, "accepted_json" text NOT NULL, "generation" integer unsigned NOT NULL CHECK ("generation" >= 0), "key" varchar(36) NOT NULL, "key_first_sent_at" datetime NULL, "key_expires_at" datetime NULL, "reference" text NOT NULL, "deadline" datetime NULL, "confirmation_id" text NOT NULL, "confirmed_at" datetime NULL, "contradicted" bool NOT NULL, "abandoned" bool NOT NULL, "relied_on_at_v2" datetime NULL, "kept" bool NOT NULL, "left_standing" text NOT NULL, "detail" text NOT NULL, "created_at" datetime NOT NULL, "changed_at" datetime NOT NULL, "called_off" bool DEFAULT 0 NOT NULL, "left_in_doubt" text DEFAULT '' NOT NULL, "undoes_id" bigint NULL REFERENCES "ledger_entry" ("id") DEFERRABLE INITIALLY DEFERRED, "undoes_movement_id" bigint NULL REFERENCES "ledger_movement" ("id") DEFERRABLE INITIALLY DEFERRED, "final_refusals" text NULL CHECK ((JSON_VALID("final_refusals") OR "final_refusals" IS NULL)), CONSTRAINT "entry_once_per_subject" UNIQUE ("subject", "action"), CONSTRAINT "entry_confirmed_has_id" CHECK (NOT ("confirmation_id" = '' AND "state" = 'confirmed')), CONSTRAINT "entry_pending_has_deadline" CHECK (NOT ("deadline" IS NULL AND "state" = 'pending')));
INSERT INTO "ledger_entry" VALUES(1,'payment','succeeded','stored','confirmed',2,'{"amount":8420,"currency":"usd"}','','',1,'855cb490-d210-5367-8c4b-74e03324068d','2026-12-30 02:29:57.968057','2058-09-07 04:16:37.968057','',NULL,'id-1','2026-12-30 02:29:57.977371',0,0,NULL,0,'','','2026-12-30 02:29:57.968057','2026-12-30 02:29:57.977371',0,'',NULL,NULL,NULL);
INSERT INTO "ledger_entry" VALUES(2,'reservation','succeeded','stored','confirmed',2,'{"items":[{"sku":"LAMP-1","quantity":2}]}','','',1,'01c195db-2b3d-55b2-95c5-db115f7829a5','2026-12-30 02:29:57.981837','2058-09-07 04:16:37.981837','',NULL,'id-2','2026-12-30 02:29:57.989293',0,0,NULL,0,'','','2026-12-30 02:29:57.981837','2026-12-30 02:29:57.989293',0,'',NULL,NULL,NULL);
INSERT INTO "ledger_entry" VALUES(3,'notification','succeeded','stored','confirmed',2,'{"email":"customer@example.com","items":[{"sku":"LAMP-1","quantity":2}]}','','',1,'8640e289-b0de-5213-859a-cb2760ede078','2026-12-30 02:29:57.992800','2058-09-07 04:16:37.992800','',NULL,'id-3','2026-12-30 02:29:58.001174',0,0,NULL,0,'','','2026-12-30 02:29:57.992800','2026-12-30 02:29:58.001174',0,'',NULL,NULL,NULL);
INSERT INTO "ledger_entry" VALUES(4,'payment','reversed','stored','reversed',4,'{"amount":8420,"currency":"usd"}','','',1,'3becd5ce-4c96-53aa-b36c-be95553eb276','2026-12-30 02:29:58.024075','2058-09-07 04:16:38.024075','',NULL,'id-4','2026-12-30 02:29:58.038261',0,0,NULL,0,'','undone as id-12','2026-12-30 02:29:58.024075','2026-12-30 02:29:58.940620',0,'',NULL,NULL,NULL);
INSERT INTO "ledger_entry" VALUES(5,'reservation','reversed','stored','confirmed',2,'{"items":[{"sku":"LAMP-1","quantity":2}]}','','',1,'21c44fff-5bb6-572b-9255-4e41614a3f87','2026-12-30 02:29:58.040932','2058-09-07 04:16:38.040932','',NULL,'id-5','2026-12-30 02:29:58.045583',0,0,NULL,0,'','','2026-12-30 02:29:58.040932','2026-12-30 02:29:58.045583',0,'',NULL,NULL,NULL);
INSERT INTO "ledger_entry" VALUES(6,'notification','reversed','stored','confirmed',2,'{"email":"customer@example.com","items":[{"sku":"LAMP-1","quantity":2}]}','','',1,'4925f996-d5aa-5eb3-abc0-6fd6d99b22cf','2026-12-30 02:29:58.051445','2058-09-07 04:16:38.051445','',NULL,'id-6','2026-12-30 02:29:58.059809',0,0,NULL,0,'','','2026-12-30 02:29:58.051445','2026-12-30 02:29:58.059809',0,'',NULL,NULL,NULL);
INSERT INTO "ledger_entry" VALUES(7,'payment','reversing','stored','reversing',3,'{"amount":8420,"currency":"usd"}','','',1,'95ccb191-9963-5e4c-857b-214d00e6790f','2026-12-30 02:29:58.069344','2058-09-07 04:16:38.069344','',NULL,'id-7','2026-12-30 02:29:58.080420',0,0,NULL,0,'','','2026-12-30 02:29:58.069344','2026-12-30 02:29:59.049721',0,'',NULL,NULL,NULL);
INSERT INTO "ledger_entry" VALUES(8,'reservation','reversing','stored','confirmed',2,'{"items":[{"sku":"LAMP-1","quantity":2}]}','','',1,'d86a778f-7bd3-5947-b69e-a1075550178b','2026-12-30 02:29:58.084715','2058-09-07 04:16:38.084715','',NULL,'id-8','2026-12-30 02:29:58.092790',0,0,NULL,0,'','','2026-12-30 02:29:58.084715','2026-12-30 02:29:58.092790',0,'',NULL,NULL,NULL);
INSERT INTO "ledger_entry" VALUES(9,'notification','reversing','stored','confirmed',2,'{"email":"customer@example.com","items":[{"sku":"LAMP-1","quantity":2}]}','','',1,'fa793e86-edf6-51b5-b96a-0708a773f058','2026-12-30 02:29:58.094826','2058-09-07 04:16:38.094826','',NULL,'id-9','2026-12-30 02:29:58.100329',0,0,NULL,0,'','','2026-12-30 02:29:58.094826','2026-12-30 02:29:58.100329',0,'',NULL,NULL,NULL);
INSERT INTO "ledger_entry" VALUES(10,'payment','refused','stored','refused',2,'{"amount":8420,"currency":"usd"}','','',1,'a8eea893-6395-5678-aa96-4c03c1248983','2026-12-30 02:29:58.110215','2058-09-07 04:16:38.110215','',NULL,'',NULL,0,0,NULL,0,'','the provider declined it','2026-12-30 02:29:58.110215','2026-12-30 02:29:58.125355',0,'',NULL,NULL,NULL);
INSERT INTO "ledger_entry" VALUES(11,'payment','blocked','stored','unknown',4,'{"amount":8420,"currency":"usd"}','','',1,'c2cb80ed-32ec-5ee5-96c3-38367d06fa3a','2026-12-30 02:29:58.159205','2058-09-07 04:16:38.159205','',NULL,'',NULL,0,0,NULL,0,'','the provider declined it','2026-12-30 02:29:58.159205','2026-12-30 02:29:58.207051',0,'',NULL,NULL,NULL);
INSERT INTO "ledger_entry" VALUES(12,'payment','unknown','stored','unknown',8,'{"amount":8420,"currency":"usd"}','','',1,'958a00b0-aebc-594e-8945-7b28f6b0389f','2026-12-30 02:29:58.231305','2058-09-07 04:16:38.231305','',NULL,'',NULL,0,0,NULL,0,'','the provider answered 500, with no confirmation ID','2026-12-30 02:29:58.231305','2026-12-30 02:29:58.337109',0,'',NULL,NULL,NULL);
INSERT INTO "ledger_entry" VALUES(13,'payment','cancelled','stored','confirmed',2,'{"amount":8420,"currency":"usd"}','','',1,'dc299800-33f5-59e2-a11a-8fbd6b6a679b','2026-12-30 02:29:58.365419','2058-09-07 04:16:38.365419','',NULL,'id-11','2026-12-30 02:29:58.369695',0,1,NULL,0,'','','2026-12-30 02:29:58.365419','2026-12-30 02:29:58.369695',0,'',NULL,NULL,NULL);
INSERT INTO "ledger_entry" VALUES(14,'reservation','cancelled','stored','refused',2,'{"items":[{"sku":"LAMP-1","quantity":2}]}','','',1,'128a6e8e-f588-54fc-add4-590af5aaaa88','2026-12-30 02:29:58.372063','2058-09-07 04:16:38.372063','',NULL,'',NULL,0,1,NULL,0,'','the provider declined it','2026-12-30 02:29:58.372063','2026-12-30 02:29:58.382079',0,'',NULL,NULL,NULL);
INSERT INTO "ledger_entry" VALUES(15,'payment:undo','reversed','stored','confirmed',2,'{"confirmation_id":"id-4","request":{"amount":8420,"currency":"usd"}}','','',1,'14ae454a-bca4-57d8-8dcf-570a963475a3','2026-12-30 02:29:58.934094','2058-09-07 04:16:38.934094','',NULL,'id-12','2026-12-30 02:29:58.940620',0,0,NULL,0,'','','2026-12-30 02:29:58.869946','2026-12-30 02:29:58.940620',0,'',4,4,NULL);
INSERT INTO "ledger_entry" VALUES(16,'payment','outside','','confirmed',1,'{}','','*',1,'336282c1-5909-50bd-b933-6829e7cf63e6',NULL,NULL,'',NULL,'till-7','2026-12-30 02:29:58.985654',0,0,NULL,0,'','','2026-12-30 02:29:58.979935','2026-12-30 02:29:58.985654',0,'',NULL,NULL,NULL);
INSERT INTO "ledger_entry" VALUES(17,'payment','waiting','stored','unsent',2,'{"amount":8420,"currency":"usd"}','','',1,'07551d5c-a2ee-5f18-be5d-3515a03f9a4f',NULL,NULL,'',NULL,'',NULL,0,0,NULL,0,'','the provider answered 429','2026-12-30 02:29:59.004345','2026-12-30 02:29:59.015126',0,'',NULL,NULL,NULL);
INSERT INTO "ledger_entry" VALUES(18,'payment','running','stored','pending',1,'{"amount":8420,"currency":"usd"}','','',1,'6d192965-c967-5e8e-92cf-cd592d9871bf','2026-12-30 02:29:59.040480','2058-09-07 04:16:39.040480','','2026-12-30 02:30:31.040480','',NULL,0,0,NULL,0,'','','2026-12-30 02:29:59.040480','2026-12-30 02:29:59.040480',0,'',NULL,NULL,NULL);
INSERT INTO "ledger_entry" VALUES(19,'payment:undo','reversing','stored','unsent',0,'{"confirmation_id":"id-7","request":{"amount":8420,"currency":"usd"}}','','',1,'08a3ae10-3c00-5a1d-af8e-3423122c07b0',NULL,NULL,'',NULL,'',NULL,0,0,NULL,0,'','','2026-12-30 02:29:59.051947','2026-12-30 02:29:59.051947',0,'',7,7,NULL);
CREATE TABLE "ledger_finding" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "key" varchar(36) NOT NULL, "kind" varchar(15) NOT NULL, "detail" text NOT NULL, "by" varchar(200) NOT NULL, "at" datetime NOT NULL, "entry_id" bigint NOT NULL REFERENCES "ledger_entry" ("id") DEFERRABLE INITIALLY DEFERRED);
CREATE TABLE "ledger_hold" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "action" varchar(60) NOT NULL UNIQUE, "held" bool NOT NULL, "by" varchar(200) NOT NULL, "at" datetime NOT NULL);
CREATE TABLE "ledger_installation" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "identity" char(32) NOT NULL);
INSERT INTO "ledger_installation" VALUES(1,'bd5c404aadec4c9a9128c5e7feb6f0c2');
CREATE TABLE "ledger_movement" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "action" varchar(60) NOT NULL, "subject" varchar(255) NOT NULL, "provider" varchar(255) NOT NULL, "kind" varchar(10) NOT NULL, "key" varchar(36) NOT NULL, "confirmation_id" text NOT NULL, "request_json" text NOT NULL, "sign" smallint NOT NULL, "amount" bigint NULL, "currency" varchar(3) NOT NULL, "stated" bool NOT NULL, "by" varchar(200) NOT NULL, "at" datetime NOT NULL, "entry_id" bigint NOT NULL REFERENCES "ledger_entry" ("id") DEFERRABLE INITIALLY DEFERRED, "undo_entry_id" bigint NULL REFERENCES "ledger_entry" ("id") DEFERRABLE INITIALLY DEFERRED, "reverses_id" bigint NULL REFERENCES "ledger_movement" ("id") DEFERRABLE INITIALLY DEFERRED, CONSTRAINT "movement_names_what_it_reverses" CHECK (("sign" = 1 OR ("reverses_id" IS NOT NULL AND "sign" = -1))));
INSERT INTO "ledger_movement" VALUES(1,'payment','succeeded','stored','confirmed','855cb490-d210-5367-8c4b-74e03324068d','id-1','{"amount":8420,"currency":"usd"}',1,8420,'USD',0,'run 01a2c4c8-683a-710b-b53a-f00c4b169564, attempt 1','2026-12-30 02:29:57.977371',1,NULL,NULL);
INSERT INTO "ledger_movement" VALUES(2,'reservation','succeeded','stored','confirmed','01c195db-2b3d-55b2-95c5-db115f7829a5','id-2','{"items":[{"sku":"LAMP-1","quantity":2}]}',1,NULL,'',0,'run 01a2c4c8-683a-710b-b53a-f00c4b169564, attempt 1','2026-12-30 02:29:57.989293',2,NULL,NULL);
INSERT INTO "ledger_movement" VALUES(3,'notification','succeeded','stored','confirmed','8640e289-b0de-5213-859a-cb2760ede078','id-3','{"email":"customer@example.com","items":[{"sku":"LAMP-1","quantity":2}]}',1,NULL,'',0,'run 01a2c4c8-683a-710b-b53a-f00c4b169564, attempt 1','2026-12-30 02:29:58.001174',3,NULL,NULL);
INSERT INTO "ledger_movement" VALUES(4,'payment','reversed','stored','confirmed','3becd5ce-4c96-53aa-b36c-be95553eb276','id-4','{"amount":8420,"currency":"usd"}',1,8420,'USD',0,'run 01a2c4c8-6879-7daa-aba1-1d9df9d6402a, attempt 1','2026-12-30 02:29:58.038261',4,NULL,NULL);
INSERT INTO "ledger_movement" VALUES(5,'reservation','reversed','stored','confirmed','21c44fff-5bb6-572b-9255-4e41614a3f87','id-5','{"items":[{"sku":"LAMP-1","quantity":2}]}',1,NULL,'',0,'run 01a2c4c8-6879-7daa-aba1-1d9df9d6402a, attempt 1','2026-12-30 02:29:58.045583',5,NULL,NULL);
INSERT INTO "ledger_movement" VALUES(6,'notification','reversed','stored','confirmed','4925f996-d5aa-5eb3-abc0-6fd6d99b22cf','id-6','{"email":"customer@example.com","items":[{"sku":"LAMP-1","quantity":2}]}',1,NULL,'',0,'run 01a2c4c8-6879-7daa-aba1-1d9df9d6402a, attempt 1','2026-12-30 02:29:58.059809',6,NULL,NULL);
INSERT INTO "ledger_movement" VALUES(7,'payment','reversing','stored','confirmed','95ccb191-9963-5e4c-857b-214d00e6790f','id-7','{"amount":8420,"currency":"usd"}',1,8420,'USD',0,'run 01a2c4c8-68b1-77b7-980e-9c39ae87160a, attempt 1','2026-12-30 02:29:58.080420',7,NULL,NULL);
INSERT INTO "ledger_movement" VALUES(8,'reservation','reversing','stored','confirmed','d86a778f-7bd3-5947-b69e-a1075550178b','id-8','{"items":[{"sku":"LAMP-1","quantity":2}]}',1,NULL,'',0,'run 01a2c4c8-68b1-77b7-980e-9c39ae87160a, attempt 1','2026-12-30 02:29:58.092790',8,NULL,NULL);
INSERT INTO "ledger_movement" VALUES(9,'notification','reversing','stored','confirmed','fa793e86-edf6-51b5-b96a-0708a773f058','id-9','{"email":"customer@example.com","items":[{"sku":"LAMP-1","quantity":2}]}',1,NULL,'',0,'run 01a2c4c8-68b1-77b7-980e-9c39ae87160a, attempt 1','2026-12-30 02:29:58.100329',9,NULL,NULL);
INSERT INTO "ledger_movement" VALUES(10,'payment','cancelled','stored','confirmed','dc299800-33f5-59e2-a11a-8fbd6b6a679b','id-11','{"amount":8420,"currency":"usd"}',1,8420,'USD',0,'run 01a2c4c8-69d0-7695-995d-5b91359a425f, attempt 1','2026-12-30 02:29:58.369695',13,NULL,NULL);
INSERT INTO "ledger_movement" VALUES(11,'payment','reversed','stored','undone','14ae454a-bca4-57d8-8dcf-570a963475a3','id-12','{"amount":8420,"currency":"usd"}',-1,-8420,'USD',0,'run 01a2c4c8-6bff-7aa3-ad2b-df13381331d4, attempt 1','2026-12-30 02:29:58.940620',4,15,4);
INSERT INTO "ledger_movement" VALUES(12,'payment','outside','','outside','336282c1-5909-50bd-b933-6829e7cf63e6','till-7','',1,NULL,'',1,'ada','2026-12-30 02:29:58.985654',16,NULL,NULL);
CREATE TABLE "ledger_send" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "key" varchar(36) NOT NULL, "sender" varchar(80) NOT NULL, "process" varchar(32) NOT NULL, "version" integer unsigned NOT NULL CHECK ("version" >= 0), "started_at" datetime NOT NULL, "deadline" datetime NOT NULL, "ended_at" datetime NULL, "outcome" varchar(10) NOT NULL, "detail" text NOT NULL, "entry_id" bigint NOT NULL REFERENCES "ledger_entry" ("id") DEFERRABLE INITIALLY DEFERRED, "request_json" text NULL, "remark" text DEFAULT '' NOT NULL);
INSERT INTO "ledger_send" VALUES(1,'855cb490-d210-5367-8c4b-74e03324068d','run 01a2c4c8-683a-710b-b53a-f00c4b169564, attempt 1','984eff83784243d99ca9391db1f86934',1,'2026-12-30 02:29:57.968057','2026-12-30 02:30:29.968057','2026-12-30 02:29:57.977371','confirmed','id-1',1,NULL,'');
INSERT INTO "ledger_send" VALUES(2,'01c195db-2b3d-55b2-95c5-db115f7829a5','run 01a2c4c8-683a-710b-b53a-f00c4b169564, attempt 1','984eff83784243d99ca9391db1f86934',1,'2026-12-30 02:29:57.981837','2026-12-30 02:30:29.981837','2026-12-30 02:29:57.989293','confirmed','id-2',2,NULL,'');
INSERT INTO "ledger_send" VALUES(3,'8640e289-b0de-5213-859a-cb2760ede078','run 01a2c4c8-683a-710b-b53a-f00c4b169564, attempt 1','984eff83784243d99ca9391db1f86934',1,'2026-12-30 02:29:57.992800','2026-12-30 02:30:29.992800','2026-12-30 02:29:58.001174','confirmed','id-3',3,NULL,'');
INSERT INTO "ledger_send" VALUES(4,'3becd5ce-4c96-53aa-b36c-be95553eb276','run 01a2c4c8-6879-7daa-aba1-1d9df9d6402a, attempt 1','8ab305bb091b41cfb7a953d9750b3db9',1,'2026-12-30 02:29:58.024075','2026-12-30 02:30:30.024075','2026-12-30 02:29:58.038261','confirmed','id-4',4,NULL,'');
INSERT INTO "ledger_send" VALUES(5,'21c44fff-5bb6-572b-9255-4e41614a3f87','run 01a2c4c8-6879-7daa-aba1-1d9df9d6402a, attempt 1','8ab305bb091b41cfb7a953d9750b3db9',1,'2026-12-30 02:29:58.040932','2026-12-30 02:30:30.040932','2026-12-30 02:29:58.045583','confirmed','id-5',5,NULL,'');
INSERT INTO "ledger_send" VALUES(6,'4925f996-d5aa-5eb3-abc0-6fd6d99b22cf','run 01a2c4c8-6879-7daa-aba1-1d9df9d6402a, attempt 1','8ab305bb091b41cfb7a953d9750b3db9',1,'2026-12-30 02:29:58.051445','2026-12-30 02:30:30.051445','2026-12-30 02:29:58.059809','confirmed','id-6',6,NULL,'');
INSERT INTO "ledger_send" VALUES(7,'95ccb191-9963-5e4c-857b-214d00e6790f','run 01a2c4c8-68b1-77b7-980e-9c39ae87160a, attempt 1','7525984e94aa4ea487142b16b740e3c1',1,'2026-12-30 02:29:58.069344','2026-12-30 02:30:30.069344','2026-12-30 02:29:58.080420','confirmed','id-7',7,NULL,'');
INSERT INTO "ledger_send" VALUES(8,'d86a778f-7bd3-5947-b69e-a1075550178b','run 01a2c4c8-68b1-77b7-980e-9c39ae87160a, attempt 1','7525984e94aa4ea487142b16b740e3c1',1,'2026-12-30 02:29:58.084715','2026-12-30 02:30:30.084715','2026-12-30 02:29:58.092790','confirmed','id-8',8,NULL,'');
INSERT INTO "ledger_send" VALUES(9,'fa793e86-edf6-51b5-b96a-0708a773f058','run 01a2c4c8-68b1-77b7-980e-9c39ae87160a, attempt 1','7525984e94aa4ea487142b16b740e3c1',1,'2026-12-30 02:29:58.094826','2026-12-30 02:30:30.094826','2026-12-30 02:29:58.100329','confirmed','id-9',9,NULL,'');
INSERT INTO "ledger_send" VALUES(10,'a8eea893-6395-5678-aa96-4c03c1248983','run 01a2c4c8-68d9-7679-ae6d-359d135b4a6c, attempt 1','7fe9ceb47ce1458e9ed225472cdccca1',1,'2026-12-30 02:29:58.110215','2026-12-30 02:30:30.110215','2026-12-30 02:29:58.125355','refused','the provider declined it',10,NULL,'');
INSERT INTO "ledger_send" VALUES(11,'c2cb80ed-32ec-5ee5-96c3-38367d06fa3a','run 01a2c4c8-6909-7986-ab7a-08257a85a7e3, attempt 1','e0ce51bfee5843f5943fcc53839117d3',1,'2026-12-30 02:29:58.159205','2026-12-30 02:30:30.159205','2026-12-30 02:29:58.166810','unknown','the connection dropped before the answer came',11,NULL,'');
INSERT INTO "ledger_send" VALUES(12,'c2cb80ed-32ec-5ee5-96c3-38367d06fa3a','run 01a2c4c8-6909-7986-ab7a-08257a85a7e3, attempt 2','aa9c745ebf4e488198d5ecaea1515c4a',3,'2026-12-30 02:29:58.196338','2026-12-30 02:30:30.196338','2026-12-30 02:29:58.207051','refused','the provider declined it',11,NULL,'');
INSERT INTO "ledger_send" VALUES(13,'958a00b0-aebc-594e-8945-7b28f6b0389f','run 01a2c4c8-694f-7b56-a485-a78f3e4e8b91, attempt 1','9815318b166a4a9a921ccca36fb8d249',1,'2026-12-30 02:29:58.231305','2026-12-30 02:30:30.231305','2026-12-30 02:29:58.238642','unknown','the provider answered 500, with no confirmation ID',12,NULL,'');
INSERT INTO "ledger_send" VALUES(14,'958a00b0-aebc-594e-8945-7b28f6b0389f','run 01a2c4c8-694f-7b56-a485-a78f3e4e8b91, attempt 2','8b489f9d9e2848b6addd2d762c71aab8',3,'2026-12-30 02:29:58.265590','2026-12-30 02:30:30.265590','2026-12-30 02:29:58.278104','unknown','the provider answered 500, with no confirmation ID',12,NULL,'');
INSERT INTO "ledger_send" VALUES(15,'958a00b0-aebc-594e-8945-7b28f6b0389f','run 01a2c4c8-694f-7b56-a485-a78f3e4e8b91, attempt 3','8b25f7f9102d40c8aa7cc00006c222b0',5,'2026-12-30 02:29:58.300061','2026-12-30 02:30:30.300061','2026-12-30 02:29:58.308677','unknown','the provider answered 500, with no confirmation ID',12,NULL,'');
INSERT INTO "ledger_send" VALUES(16,'958a00b0-aebc-594e-8945-7b28f6b0389f','run 01a2c4c8-694f-7b56-a485-a78f3e4e8b91, attempt 4','9af8014862d94cef991c0f4954a934bb',7,'2026-12-30 02:29:58.331623','2026-12-30 02:30:30.331623','2026-12-30 02:29:58.337109','unknown','the provider answered 500, with no confirmation ID',12,NULL,'');
INSERT INTO "ledger_send" VALUES(17,'dc299800-33f5-59e2-a11a-8fbd6b6a679b','run 01a2c4c8-69d0-7695-995d-5b91359a425f, attempt 1','181a9b4eb56d44ca8f76f29c8c824b8f',1,'2026-12-30 02:29:58.365419','2026-12-30 02:30:30.365419','2026-12-30 02:29:58.369695','confirmed','id-11',13,NULL,'');
INSERT INTO "ledger_send" VALUES(18,'128a6e8e-f588-54fc-add4-590af5aaaa88','run 01a2c4c8-69d0-7695-995d-5b91359a425f, attempt 1','181a9b4eb56d44ca8f76f29c8c824b8f',1,'2026-12-30 02:29:58.372063','2026-12-30 02:30:30.372063','2026-12-30 02:29:58.382079','refused','the provider declined it',14,NULL,'');
INSERT INTO "ledger_send" VALUES(19,'14ae454a-bca4-57d8-8dcf-570a963475a3','run 01a2c4c8-6bff-7aa3-ad2b-df13381331d4, attempt 1','a5d9fc54915c4d0eb1ce101fb5ccb6d0',1,'2026-12-30 02:29:58.934094','2026-12-30 02:30:30.934094','2026-12-30 02:29:58.940620','confirmed','id-12',15,NULL,'');
INSERT INTO "ledger_send" VALUES(20,'07551d5c-a2ee-5f18-be5d-3515a03f9a4f','run 01a2c4c8-6c54-795d-b842-fb7dab2da8aa, attempt 1','e54d4dbd88a84b528589681cb7bf915e',1,'2026-12-30 02:29:59.004345','2026-12-30 02:30:31.004345','2026-12-30 02:29:59.015126','unsent','the provider answered 429',17,NULL,'');
INSERT INTO "ledger_send" VALUES(21,'6d192965-c967-5e8e-92cf-cd592d9871bf','run 01a2c4c8-6c7a-770e-a255-0b5dadc84d1c, attempt 1','14140bc5b3104150891da3b821f9d07a',1,'2026-12-30 02:29:59.040480','2026-12-30 02:30:31.040480',NULL,'','',18,NULL,'');
CREATE TABLE "ledger_submission" ("id" varchar(64) NOT NULL PRIMARY KEY, "location" text NOT NULL, "account" text NOT NULL, "at" datetime NOT NULL);
CREATE TABLE "runs_alert" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "key" varchar(400) NOT NULL, "is_open_v2" bool NOT NULL, "sentence" text NOT NULL, "path" text NOT NULL, "count" integer unsigned NOT NULL CHECK ("count" >= 0), "created_at" datetime NOT NULL, "last_seen_at" datetime NOT NULL, "next_try_at_v2" datetime NULL, "tries" integer unsigned NOT NULL CHECK ("tries" >= 0), "taken_by" text NOT NULL CHECK ((JSON_VALID("taken_by") OR "taken_by" IS NULL)), "sent_at" datetime NULL, "error" text NOT NULL, "entry_ids" text NULL CHECK ((JSON_VALID("entry_ids") OR "entry_ids" IS NULL)));
CREATE TABLE "runs_backfillnight" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "slot" varchar(30) NOT NULL, "at" datetime NOT NULL, "by" varchar(200) NOT NULL, "schedule_id" bigint NOT NULL REFERENCES "runs_schedule" ("id") DEFERRABLE INITIALLY DEFERRED, CONSTRAINT "backfill_once_per_slot" UNIQUE ("schedule_id", "slot"));
CREATE TABLE "runs_checkpoint" ("number" integer NOT NULL, "value_json" text NOT NULL, "created_at" datetime NOT NULL, "step_id" bigint NOT NULL REFERENCES "runs_step" ("id") DEFERRABLE INITIALLY DEFERRED, "log_json" text NULL, "seconds" real NULL, PRIMARY KEY ("step_id", "number"));
INSERT INTO "runs_checkpoint" VALUES(1,'{"confirmation_id":"id-1"}','2026-12-30 02:29:57.977371',1,NULL,NULL);
INSERT INTO "runs_checkpoint" VALUES(1,'{"confirmation_id":"id-2"}','2026-12-30 02:29:57.989293',2,NULL,NULL);
INSERT INTO "runs_checkpoint" VALUES(1,'{"confirmation_id":"id-3"}','2026-12-30 02:29:58.001174',3,NULL,NULL);
INSERT INTO "runs_checkpoint" VALUES(1,'{"confirmation_id":"id-4"}','2026-12-30 02:29:58.038261',4,NULL,NULL);
INSERT INTO "runs_checkpoint" VALUES(1,'{"confirmation_id":"id-5"}','2026-12-30 02:29:58.045583',5,NULL,NULL);
INSERT INTO "runs_checkpoint" VALUES(1,'{"confirmation_id":"id-6"}','2026-12-30 02:29:58.059809',6,NULL,NULL);
INSERT INTO "runs_checkpoint" VALUES(1,'{"confirmation_id":"id-7"}','2026-12-30 02:29:58.080420',7,NULL,NULL);
INSERT INTO "runs_checkpoint" VALUES(1,'{"confirmation_id":"id-8"}','2026-12-30 02:29:58.092790',8,NULL,NULL);
INSERT INTO "runs_checkpoint" VALUES(1,'{"confirmation_id":"id-9"}','2026-12-30 02:29:58.100329',9,NULL,NULL);
INSERT INTO "runs_checkpoint" VALUES(1,'{"confirmation_id":"id-11"}','2026-12-30 02:29:58.369695',17,NULL,NULL);
INSERT INTO "runs_checkpoint" VALUES(1,'{"confirmation_id":"id-12"}','2026-12-30 02:29:58.949286',19,NULL,NULL);
INSERT INTO "runs_checkpoint" VALUES(1,'{"$decimal":"0.25"}','2026-12-30 02:29:58.959923',21,NULL,NULL);
INSERT INTO "runs_checkpoint" VALUES(1,'{"cursor":500,"done":499,"rejected":1,"total":510,"size":500}','2026-12-30 02:29:59.152833',25,NULL,NULL);
CREATE TABLE "runs_child" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "number" integer NOT NULL, "own" bool NOT NULL, "place" varchar(7) NULL, "run_id" char(32) NOT NULL REFERENCES "runs_run" ("id") DEFERRABLE INITIALLY DEFERRED, "step_id" bigint NOT NULL REFERENCES "runs_step" ("id") DEFERRABLE INITIALLY DEFERRED, CONSTRAINT "child_in_order" UNIQUE ("step_id", "number"));
CREATE TABLE "runs_deferral" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "step_name" varchar(500) NOT NULL, "attempt" integer NOT NULL, "reason" varchar(20) NOT NULL, "until" datetime NOT NULL, "waited" real NOT NULL, "run_id" char(32) NOT NULL REFERENCES "runs_run" ("id") DEFERRABLE INITIALLY DEFERRED, CONSTRAINT "deferral_once_per_step" UNIQUE ("run_id", "step_name"));
INSERT INTO "runs_deferral" VALUES(1,'payment:blocked',1,'retry','2026-12-30 02:29:58.172017',0.0,'01a2c4c869097986ab7a08257a85a7e3');
INSERT INTO "runs_deferral" VALUES(2,'payment:unknown',3,'retry','2026-12-30 02:29:58.310793',0.0,'01a2c4c8694f7b56a485a78f3e4e8b91');
INSERT INTO "runs_deferral" VALUES(5,'payment:waiting',1,'retry','2026-12-30 02:30:48.742120',0.0,'01a2c4c86c54795db842fb7dab2da8aa');
CREATE TABLE "runs_event" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "kind" varchar(20) NOT NULL, "attempt" integer unsigned NOT NULL CHECK ("attempt" >= 0), "by" varchar(200) NOT NULL, "detail" text NOT NULL, "mark" varchar(64) NOT NULL, "at" datetime NOT NULL, "run_id" char(32) NOT NULL REFERENCES "runs_run" ("id") DEFERRABLE INITIALLY DEFERRED);
INSERT INTO "runs_event" VALUES(1,'failed',1,'','The payment for refused was refused: the provider declined it','','2026-12-30 02:29:58.142493','01a2c4c868d97679ae6d359d135b4a6c');
INSERT INTO "runs_event" VALUES(2,'blocked',2,'','The payment for blocked may have happened: its first answer was lost, and a second try was refused (the provider declined it). An admin must ask the provider, then record whether it happened.','','2026-12-30 02:29:58.217133','01a2c4c869097986ab7a08257a85a7e3');
INSERT INTO "runs_event" VALUES(3,'failed',4,'','the payment for unknown may have happened: the provider answered 500, with no confirmation ID','','2026-12-30 02:29:58.348956','01a2c4c8694f7b56a485a78f3e4e8b91');
INSERT INTO "runs_event" VALUES(4,'failed',1,'','The reservation for cancelled was refused: the provider declined it','','2026-12-30 02:29:58.393271','01a2c4c869d07695995d5b91359a425f');
INSERT INTO "runs_event" VALUES(5,'cancelled',1,'ada','','','2026-12-30 02:29:58.848337','01a2c4c869d07695995d5b91359a425f');
INSERT INTO "runs_event" VALUES(6,'note',1,'the agent stored-steps','Half way','96792c2f9967455ec1e6fba4f3b5cc9aa6f2c7b53e195636d59777eed84c41c4','2026-12-30 02:29:58.961795','01a2c4c86c0972faa9c1196e5fe02c29');
INSERT INTO "runs_event" VALUES(7,'failed',1,'','it needs a look','','2026-12-30 02:29:58.974385','01a2c4c86c0972faa9c1196e5fe02c29');
INSERT INTO "runs_event" VALUES(8,'note',1,'the agent enrichment','Enriched by the built-in lookups alone.','3e1581a893fe993dd14d7dbd5c4eee8c4a3f3a55014c171307e199036356ce3d','2026-12-30 02:29:59.133949','01a2c4c86cd67b24b22067c01f820b74');
INSERT INTO "runs_event" VALUES(9,'paused',1,'ada','','','2026-12-30 02:29:59.166511','01a2c4c86cd67b24b22067c01f820b74');
CREATE TABLE "runs_incident" ("id" char(32) NOT NULL PRIMARY KEY, "key" varchar(400) NOT NULL, "ended" bool NOT NULL);
CREATE TABLE "runs_mending" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "by" varchar(200) NOT NULL, "why" text NOT NULL, "at" datetime NOT NULL, "from_step" varchar(500) NOT NULL, "input_before_json" text NOT NULL, "input_after_json" text NOT NULL, "run_id" char(32) NOT NULL REFERENCES "runs_run" ("id") DEFERRABLE INITIALLY DEFERRED);
CREATE TABLE "runs_night" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "slot" varchar(30) NOT NULL, "at" datetime NOT NULL, "due_at" datetime NULL, "state" varchar(7) NOT NULL, "reason_v2" text NOT NULL, "changed_at" datetime NOT NULL, "run_id" char(32) NULL UNIQUE REFERENCES "runs_run" ("id") DEFERRABLE INITIALLY DEFERRED, "schedule_id" bigint NOT NULL REFERENCES "runs_schedule" ("id") DEFERRABLE INITIALLY DEFERRED, "by_hand" bool DEFAULT 0 NOT NULL, "result_path" text DEFAULT '' NOT NULL, CONSTRAINT "night_once_per_slot" UNIQUE ("schedule_id", "slot"));
CREATE TABLE "runs_place" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "in_line" bool NOT NULL, "called_for" datetime NULL, "run_id" char(32) NOT NULL UNIQUE REFERENCES "runs_run" ("id") DEFERRABLE INITIALLY DEFERRED, "rate_id" varchar(100) NOT NULL REFERENCES "runs_rate" ("name") DEFERRABLE INITIALLY DEFERRED);
CREATE TABLE "runs_question" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "name" varchar(500) NOT NULL, "text" text NOT NULL, "details_json" text NOT NULL, "role" varchar(20) NOT NULL, "schema_json" text NOT NULL, "model_path" text NOT NULL, "why_again" text NOT NULL, "asked_at" datetime NOT NULL, "until" datetime NULL, "alerted" bool NOT NULL, "answered_at" datetime NULL, "outcome" varchar(10) NOT NULL, "by" varchar(200) NOT NULL, "note" text NOT NULL, "values_json" text NOT NULL, "superseded" bool NOT NULL, "run_id" char(32) NOT NULL REFERENCES "runs_run" ("id") DEFERRABLE INITIALLY DEFERRED, "step_id" bigint NOT NULL REFERENCES "runs_step" ("id") DEFERRABLE INITIALLY DEFERRED);
CREATE TABLE "runs_range" ("run_id" char(32) NOT NULL PRIMARY KEY REFERENCES "runs_run" ("id") DEFERRABLE INITIALLY DEFERRED, "batch_id" bigint NOT NULL REFERENCES "runs_step" ("id") DEFERRABLE INITIALLY DEFERRED, "number" integer NOT NULL, "bounds_json" text NOT NULL, "before" bigint NOT NULL, "count" bigint NOT NULL, "strays" smallint NOT NULL);
CREATE TABLE "runs_rate" ("name" varchar(100) NOT NULL PRIMARY KEY, "gate" datetime NOT NULL, "gap" bigint NOT NULL);
CREATE TABLE "runs_recovery" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "agent" varchar(100) NOT NULL, "stage" varchar(100) NOT NULL, "cause" varchar(100) NOT NULL, "risk" varchar(8) NOT NULL, "wanted" integer unsigned NOT NULL CHECK ("wanted" >= 0), "resumed" integer unsigned NOT NULL CHECK ("resumed" >= 0), "per_minute" integer unsigned NOT NULL CHECK ("per_minute" >= 0), "state" varchar(10) NOT NULL, "detail" text NOT NULL, "by" varchar(200) NOT NULL, "created_at" datetime NOT NULL, "paced_at" datetime NOT NULL, "shown_at" datetime NULL, "parent" char(32) NULL);
CREATE TABLE "runs_rejection" ("number" bigint NOT NULL, "shard" integer unsigned NOT NULL CHECK ("shard" >= 0), "reason" text NOT NULL, "record_json" text NOT NULL, "step_id" bigint NOT NULL REFERENCES "runs_step" ("id") DEFERRABLE INITIALLY DEFERRED, PRIMARY KEY ("step_id", "number"));
INSERT INTO "runs_rejection" VALUES(1,1,'Line 2 has a value in column 2, which the header does not have.','{"country":"NA","column 2":"extra"}',25);
CREATE TABLE "runs_run" ("id" char(32) NOT NULL PRIMARY KEY, "agent" varchar(100) NOT NULL, "key" varchar(200) NOT NULL, "title" varchar(200) NOT NULL, "queue" varchar(50) NOT NULL, "input_json" text NOT NULL, "file_path" text NOT NULL, "file_last_tried" varchar(100) NOT NULL, "max_rejected_percent" real NULL, "started_by" varchar(200) NOT NULL, "state" varchar(10) NOT NULL, "due_at" datetime NULL, "attempt" integer NOT NULL, "worker" varchar(32) NOT NULL, "lease_until" datetime NULL, "held_for" varchar(60) NOT NULL, "pause_requested" bool NOT NULL, "crashes" smallint NOT NULL, "step_name" text NOT NULL, "record" bigint NULL, "record_json" text NOT NULL, "record_key" text NOT NULL, "steps_done" integer NOT NULL, "steps_total" integer NULL, "records_done" bigint NOT NULL, "records_rejected" bigint NOT NULL, "records_total" bigint NULL, "turns" bigint NOT NULL, "tool_calls" bigint NOT NULL, "tokens_in" bigint NOT NULL, "tokens_out" bigint NOT NULL, "result_json" text NOT NULL, "error" text NOT NULL, "traceback" text NOT NULL, "stage" varchar(100) NOT NULL, "cause" varchar(100) NOT NULL, "risk" varchar(8) NULL, "being_pruned_v2" bool NOT NULL, "alert_due_v2" bool NOT NULL, "created_at" datetime NOT NULL, "changed_at" datetime NOT NULL, "claimed_at_v2" datetime NULL, "work_seconds" real NOT NULL, "snapshot_id" bigint NULL REFERENCES "runs_snapshot" ("id") DEFERRABLE INITIALLY DEFERRED, "recovery_id" bigint NULL REFERENCES "runs_recovery" ("id") DEFERRABLE INITIALLY DEFERRED, "errand_for_id" bigint NULL REFERENCES "ledger_entry" ("id") DEFERRABLE INITIALLY DEFERRED, "reason" varchar(20) DEFAULT '' NOT NULL, "file_encoding" varchar(40) DEFAULT '' NOT NULL, "begins_at" datetime NULL, "end_of" char(32) NULL, "follow_up_due" bool DEFAULT 0 NOT NULL, "followed" bool DEFAULT 0 NOT NULL, "has_turn" bool DEFAULT 0 NOT NULL, "on_end" varchar(100) NULL, "paused_with_parent" bool NULL, "turn" varchar(200) NULL, "file_choices_json" text DEFAULT '' NOT NULL, "retry_of_id" char(32) NULL REFERENCES "runs_run" ("id") DEFERRABLE INITIALLY DEFERRED, "range_of_id" char(32) NULL REFERENCES "runs_run" ("id") DEFERRABLE INITIALLY DEFERRED, "token_budget" bigint NULL, "trace_parent" text NULL, CONSTRAINT "run_leased_while_running" CHECK (("lease_until" IS NOT NULL) = ("state" = 'running')), CONSTRAINT "run_due_while_queued" CHECK (("due_at" IS NOT NULL) = ("state" = 'queued' OR "state" = 'waiting')));
INSERT INTO "runs_run" VALUES('01a2c4c8683a710bb53af00c4b169564','fulfillment','succeeded','Order succeeded','default','{"order_id":"succeeded","amount":8420,"currency":"usd","email":"customer@example.com","items":[{"sku":"LAMP-1","quantity":2}]}','','',NULL,'','succeeded',NULL,1,'',NULL,'',0,0,'',NULL,'','',3,3,0,0,NULL,0,0,0,0,'{"payment":"id-1","reservation":"id-2","notification":"id-3"}','','','','',NULL,0,0,'2026-12-30 02:29:57.948866','2026-12-30 02:29:58.005101','2026-12-30 02:29:57.961280',2.84679449998748168582e-02,NULL,NULL,NULL,'','',NULL,NULL,0,0,0,NULL,NULL,NULL,'',NULL,NULL,NULL,NULL);
INSERT INTO "runs_run" VALUES('01a2c4c868797daaaba11d9df9d6402a','fulfillment','reversed','Order reversed','default','{"order_id":"reversed","amount":8420,"currency":"usd","email":"customer@example.com","items":[{"sku":"LAMP-1","quantity":2}]}','','',NULL,'','succeeded',NULL,1,'',NULL,'',0,0,'',NULL,'','',3,3,0,0,NULL,0,0,0,0,'{"payment":"id-4","reservation":"id-5","notification":"id-6"}','','','','',NULL,0,0,'2026-12-30 02:29:58.010167','2026-12-30 02:29:58.061751','2026-12-30 02:29:58.021182',2.75833809998857759637e-02,NULL,NULL,NULL,'','',NULL,NULL,0,0,0,NULL,NULL,NULL,'',NULL,NULL,NULL,NULL);
INSERT INTO "runs_run" VALUES('01a2c4c868b177b7980e9c39ae87160a','fulfillment','reversing','Order reversing','default','{"order_id":"reversing","amount":8420,"currency":"usd","email":"customer@example.com","items":[{"sku":"LAMP-1","quantity":2}]}','','',NULL,'','succeeded',NULL,1,'',NULL,'',0,0,'',NULL,'','',3,3,0,0,NULL,0,0,0,0,'{"payment":"id-7","reservation":"id-8","notification":"id-9"}','','','','',NULL,0,0,'2026-12-30 02:29:58.065935','2026-12-30 02:29:58.101624','2026-12-30 02:29:58.067773',2.49111380001068027922e-02,NULL,NULL,NULL,'','',NULL,NULL,0,0,0,NULL,NULL,NULL,'',NULL,NULL,NULL,NULL);
INSERT INTO "runs_run" VALUES('01a2c4c868d97679ae6d359d135b4a6c','fulfillment','refused','Order refused','default','{"order_id":"refused","amount":8420,"currency":"usd","email":"customer@example.com","items":[{"sku":"LAMP-1","quantity":2}]}','','',NULL,'','failed',NULL,1,'',NULL,'',0,0,'payment:refused',NULL,'','',0,3,0,0,NULL,0,0,0,0,'null','The payment for refused was refused: the provider declined it','','payment','The payment was refused: the provider declined it','declined',0,1,'2026-12-30 02:29:58.105664','2026-12-30 02:29:58.142493','2026-12-30 02:29:58.108928',0.0,NULL,NULL,NULL,'refused','',NULL,NULL,0,0,0,NULL,NULL,NULL,'',NULL,NULL,NULL,NULL);
INSERT INTO "runs_run" VALUES('01a2c4c869097986ab7a08257a85a7e3','fulfillment','blocked','Order blocked','default','{"order_id":"blocked","amount":8420,"currency":"usd","email":"customer@example.com","items":[{"sku":"LAMP-1","quantity":2}]}','','',NULL,'','blocked',NULL,2,'',NULL,'',0,0,'payment:blocked',NULL,'','',0,3,0,0,NULL,0,0,0,0,'null','The payment for blocked may have happened: its first answer was lost, and a second try was refused (the provider declined it). An admin must ask the provider, then record whether it happened.','','payment','The payment may have happened: its first answer was lost, and a second try was refused (the provider','doubt',0,1,'2026-12-30 02:29:58.153807','2026-12-30 02:29:58.217133','2026-12-30 02:29:58.185313',0.0,NULL,NULL,NULL,'resend_refused','',NULL,NULL,0,0,0,NULL,NULL,NULL,'',NULL,NULL,NULL,NULL);
INSERT INTO "runs_run" VALUES('01a2c4c8694f7b56a485a78f3e4e8b91','fulfillment','unknown','Order unknown','default','{"order_id":"unknown","amount":8420,"currency":"usd","email":"customer@example.com","items":[{"sku":"LAMP-1","quantity":2}]}','','',NULL,'','failed',NULL,4,'',NULL,'',0,0,'payment:unknown',NULL,'','',0,3,0,0,NULL,0,0,0,0,'null','the payment for unknown may have happened: the provider answered 500, with no confirmation ID','','payment','the payment may have happened: the provider answered 500, with no confirmation ID','doubt',0,1,'2026-12-30 02:29:58.223956','2026-12-30 02:29:58.348956','2026-12-30 02:29:58.322800',0.0,NULL,NULL,NULL,'no_answer','',NULL,NULL,0,0,0,NULL,NULL,NULL,'',NULL,NULL,NULL,NULL);
INSERT INTO "runs_run" VALUES('01a2c4c869d07695995d5b91359a425f','fulfillment','cancelled','Order cancelled','default','{"order_id":"cancelled","amount":8420,"currency":"usd","email":"customer@example.com","items":[{"sku":"LAMP-1","quantity":2}]}','','',NULL,'','cancelled',NULL,1,'',NULL,'',0,0,'reservation:cancelled',NULL,'','',1,3,0,0,NULL,0,0,0,0,'null','The reservation for cancelled was refused: the provider declined it','','reservation','The reservation was refused: the provider declined it',NULL,0,0,'2026-12-30 02:29:58.352613','2026-12-30 02:29:58.404792','2026-12-30 02:29:58.360678',4.37112199995226546889e-03,NULL,NULL,NULL,'cancelled','',NULL,NULL,0,0,0,NULL,NULL,NULL,'',NULL,NULL,NULL,NULL);
INSERT INTO "runs_run" VALUES('01a2c4c86bff7aa3ad2bdf13381331d4','ledger.undo','','Refund for reversed','default','{"entry_id":15}','','',NULL,'','succeeded',NULL,1,'',NULL,'',0,0,'',NULL,'','',1,NULL,0,0,NULL,0,0,0,0,'{"undo":"id-12"}','','','','',NULL,0,0,'2026-12-30 02:29:58.911345','2026-12-30 02:29:58.954561','2026-12-30 02:29:58.923135',0.0235028820000025,NULL,NULL,4,'','',NULL,NULL,0,0,0,NULL,NULL,NULL,'',NULL,NULL,NULL,NULL);
INSERT INTO "runs_run" VALUES('01a2c4c86c0972faa9c1196e5fe02c29','stored-steps','halted','stored-steps halted','default','{}','','',NULL,'','failed',NULL,1,'',NULL,'',0,0,'approval',NULL,'','',1,NULL,0,0,NULL,0,0,0,0,'null','it needs a look','','approval','it needs a look','declined',0,1,'2026-12-30 02:29:58.921373','2026-12-30 02:29:58.974385','2026-12-30 02:29:58.956992',8.7654000026304856874e-05,NULL,NULL,NULL,'halted','',NULL,NULL,0,0,0,NULL,NULL,NULL,'',NULL,NULL,NULL,NULL);
INSERT INTO "runs_run" VALUES('01a2c4c86c54795db842fb7dab2da8aa','fulfillment','waiting','Order waiting','default','{"order_id":"waiting","amount":8420,"currency":"usd","email":"customer@example.com","items":[{"sku":"LAMP-1","quantity":2}]}','','',NULL,'','waiting','2026-12-30 02:30:48.742120',1,'',NULL,'',0,0,'payment:waiting',NULL,'','',0,3,0,0,NULL,0,0,0,0,'null','the payment for waiting was not sent: the provider answered 429','','','',NULL,0,0,'2026-12-30 02:29:58.997893','2026-12-30 02:29:59.029147','2026-12-30 02:29:58.999064',0.0,NULL,NULL,NULL,'retry','',NULL,NULL,0,0,0,NULL,NULL,NULL,'',NULL,NULL,NULL,NULL);
INSERT INTO "runs_run" VALUES('01a2c4c86c7a770ea2550b5dadc84d1c','fulfillment','running','Order running','default','{"order_id":"running","amount":8420,"currency":"usd","email":"customer@example.com","items":[{"sku":"LAMP-1","quantity":2}]}','','',NULL,'','running',NULL,1,'14140bc5b3104150891da3b821f9d07a','2026-12-30 02:30:09.038599','',0,0,'',NULL,'','',0,3,0,0,NULL,0,0,0,0,'null','','','','',NULL,0,0,'2026-12-30 02:29:59.034616','2026-12-30 02:29:59.038599','2026-12-30 02:29:59.038599',0.0,NULL,NULL,NULL,'','',NULL,NULL,0,0,0,NULL,NULL,NULL,'',NULL,NULL,NULL,NULL);
INSERT INTO "runs_run" VALUES('01a2c4c86c9373859c4ed7f1b70d9c6f','ledger.undo','','Refund for reversing','default','{"entry_id":19}','','',NULL,'','queued','2026-12-30 02:29:59.059180',0,'',NULL,'',0,0,'',NULL,'','',0,NULL,0,0,NULL,0,0,0,0,'null','','','','',NULL,0,0,'2026-12-30 02:29:59.059180','2026-12-30 02:29:59.059180',NULL,0.0,NULL,NULL,7,'','',NULL,NULL,0,0,0,NULL,NULL,NULL,'',NULL,NULL,NULL,NULL);
INSERT INTO "runs_run" VALUES('01a2c4c86c99711482a7221750f5c5a9','fulfillment','queued','Order queued','default','{"order_id":"queued","amount":8420,"currency":"usd","email":"customer@example.com","items":[{"sku":"LAMP-1","quantity":2}]}','','',NULL,'','queued','2026-12-30 02:29:59.065222',0,'',NULL,'',0,0,'',NULL,'','',0,3,0,0,NULL,0,0,0,0,'null','','','','',NULL,0,0,'2026-12-30 02:29:59.065222','2026-12-30 02:29:59.065222',NULL,0.0,NULL,NULL,NULL,'','',NULL,NULL,0,0,0,NULL,NULL,NULL,'',NULL,NULL,NULL,NULL);
INSERT INTO "runs_run" VALUES('01a2c4c86cd67b24b22067c01f820b74','enrichment','paused','Enrichment of in.csv','batch','{}','','',NULL,'','paused',NULL,1,'',NULL,'',0,0,'',NULL,'','',0,NULL,500,1,510,0,0,0,0,'null','','','','',NULL,0,0,'2026-12-30 02:29:59.126979','2026-12-30 02:29:59.164826','2026-12-30 02:29:59.130289',1.67709220000915593118e-02,1,NULL,NULL,'paused','',NULL,NULL,0,0,0,NULL,NULL,NULL,'',NULL,NULL,NULL,NULL);
CREATE TABLE "runs_schedule" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "name" varchar(100) NOT NULL UNIQUE, "agent" varchar(100) NOT NULL, "queue" varchar(50) NOT NULL, "input_json" text NOT NULL, "file" text NOT NULL, "cron" varchar(200) NOT NULL, "time_zone" varchar(64) NOT NULL, "due_by" time NULL, "skip_missed" bool NOT NULL, "max_rejected_percent" real NULL, "next_at" datetime NULL, "encoding" varchar(40) DEFAULT '' NOT NULL, "choices_json" text DEFAULT '' NOT NULL, "result" text DEFAULT '' NOT NULL, "token_budget" bigint NULL, "pruned_through" datetime NULL);
INSERT INTO "runs_schedule" VALUES(1,'Customers','stored-steps','default','{}','','0 2 * * *','UTC',NULL,0,NULL,'2026-01-01 02:00:00','','','',NULL,NULL);
CREATE TABLE "runs_setaside" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "step_name" text NOT NULL, "number" bigint NOT NULL, "record_key" text NOT NULL, "reason" text NOT NULL, "run_id" char(32) NOT NULL REFERENCES "runs_run" ("id") DEFERRABLE INITIALLY DEFERRED);
CREATE TABLE "runs_shardoutput" ("number" integer unsigned NOT NULL CHECK ("number" >= 0), "columns_json" text NOT NULL, "data" BLOB NOT NULL, "step_id" bigint NOT NULL REFERENCES "runs_step" ("id") DEFERRABLE INITIALLY DEFERRED, PRIMARY KEY ("step_id", "number"));
INSERT INTO "runs_shardoutput" VALUES(1,'["country","country_iso","country_name"]',X'7801EDD8A11100210C04C05EA2698206688041808BF8FEEDC33C35BC5A8340DE846327BD47AB51EE319F5C396314B772D843611EBEC7210739E8493F834624053662C403662660022660024DC0044CC0044C608F68734AC5544CC5544CC5544CC5544CC5544CC5544CC5544CC5544CC5544CC554FC9F8AC70BD49C6347',25);
CREATE TABLE "runs_signal" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "topic" varchar(500) NOT NULL, "value_json" text NOT NULL, "key" varchar(200) NOT NULL, "by" varchar(200) NOT NULL, "sent_at" datetime NOT NULL, "read_at" datetime NULL, "read_by" varchar(500) NOT NULL, "run_id" char(32) NOT NULL REFERENCES "runs_run" ("id") DEFERRABLE INITIALLY DEFERRED);
CREATE TABLE "runs_snapshot" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "name" text NOT NULL, "digest" varchar(64) NOT NULL, "columns_json" text NOT NULL, "count" bigint NOT NULL, "malformed" bigint NOT NULL, "created_at" datetime NOT NULL, "encoding" varchar(40) DEFAULT '' NOT NULL, "accented_json" text DEFAULT '[]' NOT NULL, "choices_json" text DEFAULT '' NOT NULL, "layout_json" text DEFAULT '' NOT NULL);
INSERT INTO "runs_snapshot" VALUES(1,'in.csv','aae35d06020e599051f2e0908345f98e71d45d3b85e80a40e2b533dd1e44192b','["country"]',510,1,'2026-12-30 02:29:59.096984','','[]','','{"sheet": "", "rows": [[1, ["country"]], [2, ["NA", "extra"]], [3, ["NA"]], [4, ["NA"]], [5, ["NA"]]], "header_row": 1, "doubt": "", "likelier": null, "cautions": [], "lacks": ""}');
CREATE TABLE "runs_snapshotchunk" ("end" bigint NOT NULL, "data" BLOB NOT NULL, "snapshot_id" bigint NOT NULL REFERENCES "runs_snapshot" ("id") DEFERRABLE INITIALLY DEFERRED, PRIMARY KEY ("snapshot_id", "end"));
INSERT INTO "runs_snapshotchunk" VALUES(510,X'78018B8E564ACE2FCD2B29AA548AD58956F273A4988A0500C64815EF',1);
INSERT INTO "runs_snapshotchunk" VALUES(500,X'7801ED95310AC3300C45AF22349B0E19BD752FBD80F1A0C6021B521B1C3B6D29B97B5C4AEFD0E14F4288FF0721FDE71CCFA5E7565FECCD9B6F12D83ABEA4AC34519495843659BA52CA3497A5DF334D861E31CD915A548A2A412B85A22BE5D28664D3130FA79FABE5EB99CD68BF5AB6ACCF568577BF1BF7997914AC005780474016200E4104D01034040D4143D01034FC071AFA0339F9814D',1);
CREATE TABLE "runs_step" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "name" varchar(500) NOT NULL, "kind" varchar(6) NOT NULL, "state" varchar(8) NOT NULL, "saved" integer NOT NULL, "failures" integer NOT NULL, "tries_spent" integer NOT NULL, "waits_spent" smallint DEFAULT 0 NOT NULL, "error" text NOT NULL, "summary" text DEFAULT '' NOT NULL, "refusal_seen" integer NULL, "started_at" datetime NOT NULL, "finished_at" datetime NULL, "entry_id" bigint NULL REFERENCES "ledger_entry" ("id") DEFERRABLE INITIALLY DEFERRED, "request_json" text NULL, "parallel_call" bigint NULL, "transcript_json" text NULL, "run_id" char(32) NULL REFERENCES "runs_run" ("id") DEFERRABLE INITIALLY DEFERRED, "mending_id" bigint NULL REFERENCES "runs_mending" ("id") DEFERRABLE INITIALLY DEFERRED, CONSTRAINT "step_once_per_run" UNIQUE ("run_id", "name"));
INSERT INTO "runs_step" VALUES(1,'payment:succeeded','effect','done',1,0,0,0,'','',NULL,'2026-12-30 02:29:57.968057','2026-12-30 02:29:57.977371',1,'{"amount":8420,"currency":"usd"}',NULL,NULL,'01a2c4c8683a710bb53af00c4b169564',NULL);
INSERT INTO "runs_step" VALUES(2,'reservation:succeeded','effect','done',1,0,0,0,'','',NULL,'2026-12-30 02:29:57.981837','2026-12-30 02:29:57.989293',2,'{"items":[{"sku":"LAMP-1","quantity":2}]}',NULL,NULL,'01a2c4c8683a710bb53af00c4b169564',NULL);
INSERT INTO "runs_step" VALUES(3,'notification:succeeded','effect','done',1,0,0,0,'','',NULL,'2026-12-30 02:29:57.992800','2026-12-30 02:29:58.001174',3,'{"email":"customer@example.com","items":[{"sku":"LAMP-1","quantity":2}]}',NULL,NULL,'01a2c4c8683a710bb53af00c4b169564',NULL);
INSERT INTO "runs_step" VALUES(4,'payment:reversed','effect','done',1,0,0,0,'','',NULL,'2026-12-30 02:29:58.024075','2026-12-30 02:29:58.038261',4,'{"amount":8420,"currency":"usd"}',NULL,NULL,'01a2c4c868797daaaba11d9df9d6402a',NULL);
INSERT INTO "runs_step" VALUES(5,'reservation:reversed','effect','done',1,0,0,0,'','',NULL,'2026-12-30 02:29:58.040932','2026-12-30 02:29:58.045583',5,'{"items":[{"sku":"LAMP-1","quantity":2}]}',NULL,NULL,'01a2c4c868797daaaba11d9df9d6402a',NULL);
INSERT INTO "runs_step" VALUES(6,'notification:reversed','effect','done',1,0,0,0,'','',NULL,'2026-12-30 02:29:58.051445','2026-12-30 02:29:58.059809',6,'{"email":"customer@example.com","items":[{"sku":"LAMP-1","quantity":2}]}',NULL,NULL,'01a2c4c868797daaaba11d9df9d6402a',NULL);
INSERT INTO "runs_step" VALUES(7,'payment:reversing','effect','done',1,0,0,0,'','',NULL,'2026-12-30 02:29:58.069344','2026-12-30 02:29:58.080420',7,'{"amount":8420,"currency":"usd"}',NULL,NULL,'01a2c4c868b177b7980e9c39ae87160a',NULL);
INSERT INTO "runs_step" VALUES(8,'reservation:reversing','effect','done',1,0,0,0,'','',NULL,'2026-12-30 02:29:58.084715','2026-12-30 02:29:58.092790',8,'{"items":[{"sku":"LAMP-1","quantity":2}]}',NULL,NULL,'01a2c4c868b177b7980e9c39ae87160a',NULL);
INSERT INTO "runs_step" VALUES(9,'notification:reversing','effect','done',1,0,0,0,'','',NULL,'2026-12-30 02:29:58.094826','2026-12-30 02:29:58.100329',9,'{"email":"customer@example.com","items":[{"sku":"LAMP-1","quantity":2}]}',NULL,NULL,'01a2c4c868b177b7980e9c39ae87160a',NULL);
INSERT INTO "runs_step" VALUES(10,'payment:refused','effect','failed',0,1,1,0,'The payment for refused was refused: the provider declined it','',1,'2026-12-30 02:29:58.110215',NULL,10,'{"amount":8420,"currency":"usd"}',NULL,NULL,'01a2c4c868d97679ae6d359d135b4a6c',NULL);
INSERT INTO "runs_step" VALUES(11,'payment:blocked','effect','blocked',0,1,1,0,'The payment for blocked may have happened: its first answer was lost, and a second try was refused (the provider declined it). An admin must ask the provider, then record whether it happened.','',NULL,'2026-12-30 02:29:58.159205',NULL,11,'{"amount":8420,"currency":"usd"}',NULL,NULL,'01a2c4c869097986ab7a08257a85a7e3',NULL);
INSERT INTO "runs_step" VALUES(13,'payment:unknown','effect','failed',0,4,4,0,'the payment for unknown may have happened: the provider answered 500, with no confirmation ID','',NULL,'2026-12-30 02:29:58.231305',NULL,12,'{"amount":8420,"currency":"usd"}',NULL,NULL,'01a2c4c8694f7b56a485a78f3e4e8b91',NULL);
INSERT INTO "runs_step" VALUES(17,'payment:cancelled','effect','done',1,0,0,0,'','',NULL,'2026-12-30 02:29:58.365419','2026-12-30 02:29:58.369695',13,'{"amount":8420,"currency":"usd"}',NULL,NULL,'01a2c4c869d07695995d5b91359a425f',NULL);
INSERT INTO "runs_step" VALUES(18,'reservation:cancelled','effect','failed',0,1,1,0,'The reservation for cancelled was refused: the provider declined it','',1,'2026-12-30 02:29:58.372063',NULL,14,'{"items":[{"sku":"LAMP-1","quantity":2}]}',NULL,NULL,'01a2c4c869d07695995d5b91359a425f',NULL);
INSERT INTO "runs_step" VALUES(19,'payment:undo:reversed','effect','done',1,0,0,0,'','',NULL,'2026-12-30 02:29:58.934094','2026-12-30 02:29:58.949286',15,'{"confirmation_id":"id-4","request":{"amount":8420,"currency":"usd"}}',NULL,NULL,'01a2c4c86bff7aa3ad2bdf13381331d4',NULL);
INSERT INTO "runs_step" VALUES(21,'first','step','done',1,0,0,0,'','',NULL,'2026-12-30 02:29:58.959835','2026-12-30 02:29:58.959923',NULL,NULL,NULL,NULL,'01a2c4c86c0972faa9c1196e5fe02c29',NULL);
INSERT INTO "runs_step" VALUES(22,'approval','step','failed',0,1,1,0,'it needs a look','',1,'2026-12-30 02:29:58.971222',NULL,NULL,NULL,NULL,NULL,'01a2c4c86c0972faa9c1196e5fe02c29',NULL);
INSERT INTO "runs_step" VALUES(23,'payment:waiting','effect','waiting',0,1,1,0,'the payment for waiting was not sent: the provider answered 429','',NULL,'2026-12-30 02:29:59.004345',NULL,17,'{"amount":8420,"currency":"usd"}',NULL,NULL,'01a2c4c86c54795db842fb7dab2da8aa',NULL);
INSERT INTO "runs_step" VALUES(24,'payment:running','effect','started',0,0,0,0,'','',NULL,'2026-12-30 02:29:59.040480',NULL,18,'{"amount":8420,"currency":"usd"}',NULL,NULL,'01a2c4c86c7a770ea2550b5dadc84d1c',NULL);
INSERT INTO "runs_step" VALUES(25,'records','shards','started',1,0,0,0,'','',NULL,'2026-12-30 02:29:59.136062','2026-12-30 02:29:59.152833',NULL,NULL,NULL,NULL,'01a2c4c86cd67b24b22067c01f820b74',NULL);
CREATE TABLE "runs_stint" ("number" integer unsigned NOT NULL CHECK ("number" >= 0), "began_at" datetime NOT NULL, "ended_at" datetime NOT NULL, "ending" varchar(10) NOT NULL, "steps_done" integer unsigned NOT NULL CHECK ("steps_done" >= 0), "records_done" bigint NOT NULL, "work_seconds" real NOT NULL, "run_id" char(32) NOT NULL REFERENCES "runs_run" ("id") DEFERRABLE INITIALLY DEFERRED, "reason" varchar(20) DEFAULT '' NOT NULL, PRIMARY KEY ("run_id", "number"));
INSERT INTO "runs_stint" VALUES(1,'2026-12-30 02:29:58.108928','2026-12-30 02:29:58.142493','failed',0,0,0.0,'01a2c4c868d97679ae6d359d135b4a6c','refused');
INSERT INTO "runs_stint" VALUES(1,'2026-12-30 02:29:58.156932','2026-12-30 02:29:58.178094','waiting',0,0,0.0,'01a2c4c869097986ab7a08257a85a7e3','retry');
INSERT INTO "runs_stint" VALUES(2,'2026-12-30 02:29:58.185313','2026-12-30 02:29:58.217133','blocked',0,0,0.0,'01a2c4c869097986ab7a08257a85a7e3','resend_refused');
INSERT INTO "runs_stint" VALUES(1,'2026-12-30 02:29:58.225715','2026-12-30 02:29:58.249491','waiting',0,0,0.0,'01a2c4c8694f7b56a485a78f3e4e8b91','retry');
INSERT INTO "runs_stint" VALUES(2,'2026-12-30 02:29:58.257873','2026-12-30 02:29:58.284176','waiting',0,0,0.0,'01a2c4c8694f7b56a485a78f3e4e8b91','retry');
INSERT INTO "runs_stint" VALUES(3,'2026-12-30 02:29:58.291686','2026-12-30 02:29:58.317891','waiting',0,0,0.0,'01a2c4c8694f7b56a485a78f3e4e8b91','retry');
INSERT INTO "runs_stint" VALUES(4,'2026-12-30 02:29:58.322800','2026-12-30 02:29:58.348956','failed',0,0,0.0,'01a2c4c8694f7b56a485a78f3e4e8b91','no_answer');
INSERT INTO "runs_stint" VALUES(1,'2026-12-30 02:29:58.360678','2026-12-30 02:29:58.393271','failed',1,0,4.37112199995226546889e-03,'01a2c4c869d07695995d5b91359a425f','refused');
INSERT INTO "runs_stint" VALUES(1,'2026-12-30 02:29:58.956992','2026-12-30 02:29:58.974385','failed',1,0,8.7654000026304856874e-05,'01a2c4c86c0972faa9c1196e5fe02c29','halted');
INSERT INTO "runs_stint" VALUES(1,'2026-12-30 02:29:58.999064','2026-12-30 02:29:59.029147','waiting',0,0,0.0,'01a2c4c86c54795db842fb7dab2da8aa','retry');
INSERT INTO "runs_stint" VALUES(1,'2026-12-30 02:29:59.130289','2026-12-30 02:29:59.156256','queued',0,500,1.67709220000915593118e-02,'01a2c4c86cd67b24b22067c01f820b74','');
CREATE TABLE "runs_token" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "name" varchar(100) NOT NULL UNIQUE, "digest" varchar(64) NOT NULL UNIQUE, "verbs" text NOT NULL CHECK ((JSON_VALID("verbs") OR "verbs" IS NULL)), "agents" text NOT NULL CHECK ((JSON_VALID("agents") OR "agents" IS NULL)), "created_by" varchar(200) NOT NULL, "created_at" datetime NOT NULL, "used_at" datetime NULL, "revoked_at" datetime NULL);
INSERT INTO "runs_token" VALUES(1,'shop','307234356e02df8f31129239f033d0719a7ccfd9aaee0f4a066dbeec52f5c1dc','["read"]','[]','ada','2026-12-30 02:29:59.092860',NULL,NULL);
CREATE TABLE "runs_try" ("number" integer NOT NULL, "attempt" integer NOT NULL, "outcome" varchar(8) NOT NULL, "error" text NOT NULL, "traceback" text NOT NULL, "log_json" text NULL, "seconds" real NULL, "ended_at" datetime NOT NULL, "step_id" bigint NOT NULL REFERENCES "runs_step" ("id") DEFERRABLE INITIALLY DEFERRED, PRIMARY KEY ("step_id", "number"));
INSERT INTO "runs_try" VALUES(1,1,'failed','The payment for refused was refused: the provider declined it','',NULL,2.20740869999644928611e-02,'2026-12-30 02:29:58.137823',10);
INSERT INTO "runs_try" VALUES(1,1,'failed','the payment for blocked may have happened: the connection dropped before the answer came','Traceback (most recent call last):
  File "http.py", line 83, in _ask
    response = connection.getresponse()
               ^^^^^^^^^^^^^^^^^^^^^^^^
  File "client.py", line 1386, in getresponse
    response.begin()
  File "client.py", line 325, in begin
    version, status, reason = self._read_status()
                              ^^^^^^^^^^^^^^^^^^^
  File "client.py", line 294, in _read_status
    raise RemoteDisconnected("Remote end closed connection without"
http.client.RemoteDisconnected: Remote end closed connection without response

The above exception was the direct cause of the following exception:

Traceback (most recent call last):
  File "calls.py", line 66, in send
    returned = authored.call(_agreed, action.send, call, **call.request)
               ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^
  File "authored.py", line 37, in call
    value = function(*args, **kwargs)
            ^^^^^^^^^^^^^^^^^^^^^^^^^
  File "http.py", line 48, in send
    return _confirmation(self._ask("POST", "", call, body))
                         ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^
  File "http.py", line 90, in _ask
    raise ConnectionError("the connection dropped before the answer came") from error
ConnectionError: the connection dropped before the answer came
',NULL,1.28886850000071717659e-02,'2026-12-30 02:29:58.179019',11);
INSERT INTO "runs_try" VALUES(1,1,'failed','the payment for unknown may have happened: the provider answered 500, with no confirmation ID','Traceback (most recent call last):
  File "calls.py", line 66, in send
    returned = authored.call(_agreed, action.send, call, **call.request)
               ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^
  File "authored.py", line 37, in call
    value = function(*args, **kwargs)
            ^^^^^^^^^^^^^^^^^^^^^^^^^
  File "http.py", line 48, in send
    return _confirmation(self._ask("POST", "", call, body))
           ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^
  File "http.py", line 147, in _confirmation
    raise Unavailable(f"{reply}{lacking}", retry_after=reply.retry_after)
ledger.actions.Unavailable: the provider answered 500, with no confirmation ID
',NULL,1.5881186000001434877e-02,'2026-12-30 02:29:58.250287',13);
INSERT INTO "runs_try" VALUES(2,2,'failed','the payment for unknown may have happened: the provider answered 500, with no confirmation ID','Traceback (most recent call last):
  File "calls.py", line 66, in send
    returned = authored.call(_agreed, action.send, call, **call.request)
               ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^
  File "authored.py", line 37, in call
    value = function(*args, **kwargs)
            ^^^^^^^^^^^^^^^^^^^^^^^^^
  File "http.py", line 48, in send
    return _confirmation(self._ask("POST", "", call, body))
           ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^
  File "http.py", line 147, in _confirmation
    raise Unavailable(f"{reply}{lacking}", retry_after=reply.retry_after)
ledger.actions.Unavailable: the provider answered 500, with no confirmation ID
',NULL,1.94594030000416751136e-02,'2026-12-30 02:29:58.285096',13);
INSERT INTO "runs_try" VALUES(3,3,'failed','the payment for unknown may have happened: the provider answered 500, with no confirmation ID','Traceback (most recent call last):
  File "calls.py", line 66, in send
    returned = authored.call(_agreed, action.send, call, **call.request)
               ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^
  File "authored.py", line 37, in call
    value = function(*args, **kwargs)
            ^^^^^^^^^^^^^^^^^^^^^^^^^
  File "http.py", line 48, in send
    return _confirmation(self._ask("POST", "", call, body))
           ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^
  File "http.py", line 147, in _confirmation
    raise Unavailable(f"{reply}{lacking}", retry_after=reply.retry_after)
ledger.actions.Unavailable: the provider answered 500, with no confirmation ID
',NULL,1.48930459999974118545e-02,'2026-12-30 02:29:58.318679',13);
INSERT INTO "runs_try" VALUES(4,4,'failed','the payment for unknown may have happened: the provider answered 500, with no confirmation ID','Traceback (most recent call last):
  File "calls.py", line 66, in send
    returned = authored.call(_agreed, action.send, call, **call.request)
               ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^
  File "authored.py", line 37, in call
    value = function(*args, **kwargs)
            ^^^^^^^^^^^^^^^^^^^^^^^^^
  File "http.py", line 48, in send
    return _confirmation(self._ask("POST", "", call, body))
           ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^
  File "http.py", line 147, in _confirmation
    raise Unavailable(f"{reply}{lacking}", retry_after=reply.retry_after)
ledger.actions.Unavailable: the provider answered 500, with no confirmation ID
',NULL,1.77046199999040254624e-02,'2026-12-30 02:29:58.346232',13);
INSERT INTO "runs_try" VALUES(1,1,'failed','The reservation for cancelled was refused: the provider declined it','',NULL,1.5481336999982886482e-02,'2026-12-30 02:29:58.389143',18);
INSERT INTO "runs_try" VALUES(1,1,'failed','it needs a look','',NULL,1.07060999994246230926e-04,'2026-12-30 02:29:58.971848',22);
INSERT INTO "runs_try" VALUES(1,1,'failed','the payment for waiting was not sent: the provider answered 429','Traceback (most recent call last):
  File "calls.py", line 66, in send
    returned = authored.call(_agreed, action.send, call, **call.request)
               ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^
  File "authored.py", line 37, in call
    value = function(*args, **kwargs)
            ^^^^^^^^^^^^^^^^^^^^^^^^^
  File "http.py", line 48, in send
    return _confirmation(self._ask("POST", "", call, body))
           ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^
  File "http.py", line 144, in _confirmation
    raise NotSent(str(reply), retry_after=reply.retry_after)
ledger.actions.NotSent: the provider answered 429
',NULL,1.85239930000307140289e-02,'2026-12-30 02:29:59.029852',23);
CREATE TABLE "runs_wait" ("step_id" bigint NOT NULL PRIMARY KEY REFERENCES "runs_step" ("id") DEFERRABLE INITIALLY DEFERRED, "since" datetime NOT NULL, "until" datetime NULL, "topic" varchar(500) NOT NULL, "concurrency" integer NULL, "for_stopped" bool NOT NULL);
CREATE TABLE "runs_worker" ("id" varchar(32) NOT NULL PRIMARY KEY, "host" varchar(255) NOT NULL, "pid" integer unsigned NOT NULL CHECK ("pid" >= 0), "queue" varchar(50) NOT NULL, "seen_at_v2" datetime NOT NULL, "agents" text NULL CHECK ((JSON_VALID("agents") OR "agents" IS NULL)), "threads" integer unsigned DEFAULT 1 NOT NULL CHECK ("threads" >= 0));
CREATE UNIQUE INDEX "django_content_type_app_label_model_76bd3d3b_uniq" ON "django_content_type" ("app_label", "model");
CREATE UNIQUE INDEX "auth_group_permissions_group_id_permission_id_0cd325b0_uniq" ON "auth_group_permissions" ("group_id", "permission_id");
CREATE INDEX "auth_group_permissions_group_id_b120cbf9" ON "auth_group_permissions" ("group_id");
CREATE INDEX "auth_group_permissions_permission_id_84c5c92e" ON "auth_group_permissions" ("permission_id");
CREATE UNIQUE INDEX "auth_user_groups_user_id_group_id_94350c0c_uniq" ON "auth_user_groups" ("user_id", "group_id");
CREATE INDEX "auth_user_groups_user_id_6a12ed8b" ON "auth_user_groups" ("user_id");
CREATE INDEX "auth_user_groups_group_id_97559544" ON "auth_user_groups" ("group_id");
CREATE UNIQUE INDEX "auth_user_user_permissions_user_id_permission_id_14a6b632_uniq" ON "auth_user_user_permissions" ("user_id", "permission_id");
CREATE INDEX "auth_user_user_permissions_user_id_a95ead1b" ON "auth_user_user_permissions" ("user_id");
CREATE INDEX "auth_user_user_permissions_permission_id_1fbb5f2c" ON "auth_user_user_permissions" ("permission_id");
CREATE UNIQUE INDEX "auth_permission_content_type_id_codename_01ab375a_uniq" ON "auth_permission" ("content_type_id", "codename");
CREATE INDEX "auth_permission_content_type_id_2f476e4b" ON "auth_permission" ("content_type_id");
CREATE INDEX "axes_accessattempt_user_agent_ad89678b" ON "axes_accessattempt" ("user_agent");
CREATE INDEX "axes_accessattempt_ip_address_10922d9c" ON "axes_accessattempt" ("ip_address");
CREATE INDEX "axes_accessattempt_username_3f2d4ca0" ON "axes_accessattempt" ("username");
CREATE UNIQUE INDEX "axes_accessattempt_username_ip_address_user_agent_8ea22282_uniq" ON "axes_accessattempt" ("username", "ip_address", "user_agent");
CREATE INDEX "axes_accessfailurelog_user_agent_ea145dda" ON "axes_accessfailurelog" ("user_agent");
CREATE INDEX "axes_accessfailurelog_ip_address_2e9f5a7f" ON "axes_accessfailurelog" ("ip_address");
CREATE INDEX "axes_accessfailurelog_username_a8b7e8a4" ON "axes_accessfailurelog" ("username");
CREATE INDEX "axes_accesslog_user_agent_0e659004" ON "axes_accesslog" ("user_agent");
CREATE INDEX "axes_accesslog_ip_address_86b417e5" ON "axes_accesslog" ("ip_address");
CREATE INDEX "axes_accesslog_username_df93064b" ON "axes_accesslog" ("username");
CREATE INDEX "success_index" ON "django_q_task" ("group", "name", "func") WHERE "success";
CREATE INDEX "deed_by_author" ON "ledger_deed" ("by", "id");
CREATE INDEX "ledger_finding_entry_id_cab29660" ON "ledger_finding" ("entry_id");
CREATE INDEX "ledger_submission_at_d96db8e7" ON "ledger_submission" ("at");
CREATE INDEX "ledger_amendment_entry_id_e57cfe98" ON "ledger_amendment" ("entry_id");
CREATE INDEX "entry_by_state" ON "ledger_entry" ("state", "id");
CREATE INDEX "entry_by_time" ON "ledger_entry" ("created_at");
CREATE INDEX "entry_abandoned" ON "ledger_entry" ("state", "kept") WHERE "abandoned";
CREATE INDEX "entry_by_original" ON "ledger_entry" ("undoes_id") WHERE "undoes_id" IS NOT NULL;
CREATE INDEX "entry_by_confirmation" ON "ledger_entry" ("confirmation_id");
CREATE INDEX "entry_contradicted" ON "ledger_entry" ("id") WHERE "contradicted";
CREATE INDEX "entry_doubled" ON "ledger_entry" ("id") WHERE "left_standing" > '';
CREATE INDEX "entry_doubt_left" ON "ledger_entry" ("id") WHERE "left_in_doubt" > '';
CREATE INDEX "ledger_movement_entry_id_8695b277" ON "ledger_movement" ("entry_id");
CREATE INDEX "movement_by_time" ON "ledger_movement" ("at", "id");
CREATE INDEX "movement_by_confirmation" ON "ledger_movement" ("confirmation_id");
CREATE INDEX "movement_of_money" ON "ledger_movement" ("action") WHERE "amount" IS NOT NULL;
CREATE INDEX "ledger_send_entry_id_6416a076" ON "ledger_send" ("entry_id");
CREATE INDEX "send_open" ON "ledger_send" ("process") WHERE "ended_at" IS NULL;
CREATE UNIQUE INDEX "alert_once" ON "runs_alert" ("key") WHERE "is_open_v2";
CREATE INDEX "alert_due" ON "runs_alert" ("next_try_at_v2");
CREATE INDEX "alert_by_key" ON "runs_alert" ("key");
CREATE UNIQUE INDEX "one_recovery_a_group" ON "runs_recovery" ("agent", "stage") WHERE "state" = 'running';
CREATE INDEX "runs_setaside_run_id_83469369" ON "runs_setaside" ("run_id");
CREATE UNIQUE INDEX "note_once" ON "runs_event" ("run_id", "mark") WHERE NOT ("mark" = '');
CREATE INDEX "runs_event_run_id_9278d2f7" ON "runs_event" ("run_id");
CREATE INDEX "runs_signal_run_id_4a7e7bcd" ON "runs_signal" ("run_id");
CREATE INDEX "runs_child_run_id_708b50bc" ON "runs_child" ("run_id");
CREATE INDEX "child_unfinished" ON "runs_child" ("step_id", "place", "number") WHERE "place" IS NOT NULL;
CREATE INDEX "signal_unread" ON "runs_signal" ("run_id", "topic", "id") WHERE "read_at" IS NULL;
CREATE UNIQUE INDEX "signal_once_per_key" ON "runs_signal" ("run_id", "key") WHERE "key" > '';
CREATE UNIQUE INDEX "one_open_question" ON "runs_question" ("step_id") WHERE "answered_at" IS NULL;
CREATE INDEX "runs_question_run_id_7d9faaad" ON "runs_question" ("run_id");
CREATE INDEX "runs_question_step_id_5d9000f1" ON "runs_question" ("step_id");
CREATE INDEX "question_open" ON "runs_question" ("id") WHERE "answered_at" IS NULL;
CREATE INDEX "question_for_role" ON "runs_question" ("role", "id") WHERE "answered_at" IS NULL;
CREATE INDEX "question_to_alert" ON "runs_question" ("id") WHERE (NOT "alerted" AND "answered_at" IS NULL);
CREATE INDEX "place_in_line" ON "runs_place" ("rate_id", "id") WHERE "in_line";
CREATE UNIQUE INDEX "incident_once" ON "runs_incident" ("key") WHERE NOT "ended";
CREATE INDEX "runs_range_batch_id_c4531664" ON "runs_range" ("batch_id");
CREATE UNIQUE INDEX "run_once_per_key" ON "runs_run" ("key", "agent") WHERE (NOT ("key" = '') AND NOT ("state" = 'cancelled'));
CREATE UNIQUE INDEX "one_run_has_the_turn" ON "runs_run" ("agent", "turn") WHERE "has_turn";
CREATE INDEX "run_due" ON "runs_run" ("queue", "due_at") WHERE "due_at" IS NOT NULL;
CREATE INDEX "run_by_state" ON "runs_run" ("state", "id");
CREATE INDEX "run_by_agent" ON "runs_run" ("agent", "id");
CREATE INDEX "run_by_key" ON "runs_run" ("key");
CREATE INDEX "run_by_snapshot" ON "runs_run" ("snapshot_id") WHERE "snapshot_id" IS NOT NULL;
CREATE INDEX "run_in_trouble" ON "runs_run" ("agent", "stage", "risk", "cause", "state") WHERE "risk" IS NOT NULL;
CREATE INDEX "run_of_batch" ON "runs_run" ("id") WHERE "records_total" IS NOT NULL;
CREATE INDEX "run_to_alert" ON "runs_run" ("id") WHERE "alert_due_v2";
CREATE INDEX "run_by_original" ON "runs_run" ("retry_of_id") WHERE "retry_of_id" IS NOT NULL;
CREATE INDEX "run_by_recovery" ON "runs_run" ("recovery_id") WHERE "recovery_id" IS NOT NULL;
CREATE INDEX "run_by_errand" ON "runs_run" ("errand_for_id") WHERE "errand_for_id" IS NOT NULL;
CREATE INDEX "run_cancelled" ON "runs_run" ("title") WHERE "state" = 'cancelled';
CREATE INDEX "run_waiting" ON "runs_run" ("due_at") WHERE "state" = 'waiting';
CREATE INDEX "run_held" ON "runs_run" ("held_for") WHERE "held_for" > '';
CREATE INDEX "run_in_line" ON "runs_run" ("agent", "turn", "begins_at", "id") WHERE "begins_at" IS NOT NULL;
CREATE INDEX "run_to_follow_up" ON "runs_run" ("id") WHERE "follow_up_due";
CREATE INDEX "run_waiting_by_agent" ON "runs_run" ("agent", "state", "id") WHERE "state" = 'waiting';
CREATE INDEX "run_waiting_by_title" ON "runs_run" ("state", "title") WHERE "state" = 'waiting';
CREATE INDEX "run_waiting_by_reason" ON "runs_run" ("reason", "id", "agent") WHERE "state" = 'waiting';
CREATE INDEX "run_by_whole" ON "runs_run" ("range_of_id") WHERE "range_of_id" IS NOT NULL;
CREATE INDEX "night_in_order" ON "runs_night" ("schedule_id", "at");
CREATE INDEX "night_by_state" ON "runs_night" ("state", "changed_at");
CREATE INDEX "step_in_order" ON "runs_step" ("run_id", "id");
CREATE INDEX "step_by_entry" ON "runs_step" ("entry_id") WHERE "entry_id" IS NOT NULL;
CREATE INDEX "step_set_aside" ON "runs_step" ("mending_id", "id") WHERE "mending_id" IS NOT NULL;
CREATE INDEX "runs_mending_run_id_14e72afe" ON "runs_mending" ("run_id");
CREATE INDEX "django_session_expire_date_a5c62663" ON "django_session" ("expire_date");
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('django_migrations',75);
INSERT INTO "sqlite_sequence" VALUES('django_content_type',51);
INSERT INTO "sqlite_sequence" VALUES('auth_permission',164);
INSERT INTO "sqlite_sequence" VALUES('auth_group',1);
INSERT INTO "sqlite_sequence" VALUES('auth_user',1);
INSERT INTO "sqlite_sequence" VALUES('axes_accessattempt',0);
INSERT INTO "sqlite_sequence" VALUES('axes_accesslog',0);
INSERT INTO "sqlite_sequence" VALUES('django_q_schedule',0);
INSERT INTO "sqlite_sequence" VALUES('ledger_amendment',3);
INSERT INTO "sqlite_sequence" VALUES('ledger_entry',19);
INSERT INTO "sqlite_sequence" VALUES('ledger_movement',12);
INSERT INTO "sqlite_sequence" VALUES('ledger_send',21);
INSERT INTO "sqlite_sequence" VALUES('runs_signal',0);
INSERT INTO "sqlite_sequence" VALUES('runs_child',0);
INSERT INTO "sqlite_sequence" VALUES('runs_snapshot',1);
INSERT INTO "sqlite_sequence" VALUES('runs_schedule',1);
INSERT INTO "sqlite_sequence" VALUES('runs_night',0);
INSERT INTO "sqlite_sequence" VALUES('runs_step',25);
INSERT INTO "sqlite_sequence" VALUES('ledger_installation',1);
INSERT INTO "sqlite_sequence" VALUES('runs_event',9);
INSERT INTO "sqlite_sequence" VALUES('runs_deferral',5);
INSERT INTO "sqlite_sequence" VALUES('ledger_deed',7);
INSERT INTO "sqlite_sequence" VALUES('auth_group_permissions',3);
INSERT INTO "sqlite_sequence" VALUES('auth_user_groups',1);
INSERT INTO "sqlite_sequence" VALUES('runs_token',1);
COMMIT;
